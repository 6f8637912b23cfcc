"""Finds what a compiler cannot plan ahead: branches, loops, and dims that the data decides.

A forward dataflow analysis tells, for each value and each symbolic dim, what it depends on.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from math import prod
from shlex import quote
from typing import NamedTuple, TypeAlias

from onnx import ValueInfoProto

from gekernel_core import Dim
from gekernel_core.folding import Blocker, Graph, Node, Value, symbols_in
from gekernel_onnx._schema import _opsets, _ports

# The operands whose elements decide the dims of an op's outputs.
_SIZING_OPERANDS = {
    op_type: positions
    for op_types, positions in (
        ("ConstantOfShape NonZero StringNormalizer StringSplit Unique", (0,)),
        ("CenterCropPad Compress Expand OneHot Pad Reshape Split Tile TopK Upsample", (1,)),
        ("Col2Im Slice", (1, 2)),
        ("NonMaxSuppression Range", (0, 1, 2)),
        ("Resize", (1, 2, 3)),
    )
    for op_type in op_types.split()
}
# An input with more elements is data, which nobody would want to set.
_MOST_TO_SET = 8


class _Kind(Enum):
    SETTING = auto()
    """The elements of a small input."""
    DATA = auto()
    """The elements of any other input or, without a name, of a random or unknown op."""
    DIM = auto()
    SHAPE = auto()
    """An input's rank, or a dim of it that has no name."""
    ITERATION = auto()
    ELEMENTS = auto()
    """Marks what comes from elements directly, and not by way of a dim that they decide."""


class _Source(NamedTuple):
    kind: _Kind
    name: str = ""


_Sources: TypeAlias = frozenset[_Source]
_NOTHING: _Sources = frozenset()
_ELEMENTS = _Source(_Kind.ELEMENTS)


def find_blockers(graph: Graph, ports: Sequence[ValueInfoProto]) -> list[Blocker]:
    """Those of a folded graph, whose inputs `ports` declares."""
    analysis = _Dependences(graph, ports)
    if any(map(analysis.may_block, graph.all_nodes())):
        analysis.visit(graph)
    found = analysis.blockers
    return [_described(node, found[node]) for node in graph.all_nodes() if node in found]


class _Dependences:
    def __init__(self, graph: Graph, ports: Sequence[ValueInfoProto]) -> None:
        self.blockers: dict[Node, _Sources] = {}
        self._elements: dict[Value, _Sources] = {}
        self._ranks: dict[Value, _Sources] = {}
        self._symbols: dict[Dim, _Sources] = {}
        for port, value in zip(ports, graph.inputs, strict=True):
            shape = frozenset({_Source(_Kind.SHAPE, port.name)})
            for dim, size in zip(port.type.tensor_type.shape.dim, value.shape or (), strict=False):
                if isinstance(size, Dim):
                    name = _ports.symbol_name(dim)
                    self._symbols[size] = frozenset({_Source(_Kind.DIM, name)}) if name else shape
            kind = _Kind.SETTING if _is_setting(value) else _Kind.DATA
            self._define(value, frozenset({_Source(kind, port.name), _ELEMENTS}), shape)

    def may_block(self, node: Node) -> bool:
        """A quick test, before any visit, that spares most models the analysis."""
        computed = [value for value in _sizing_operands(node) if value.constant is None]
        return bool(node.bodies) or any(
            value.elements is None or self._has_new_symbol(value.elements.flat)
            for value in computed
        )

    def visit(self, graph: Graph) -> None:
        for node in graph.nodes:
            if node.bodies:
                self._visit_bodies(node)
            else:
                self._visit_op(node)

    def _visit_op(self, node: Node) -> None:
        sizing = self._of_elements(_sizing_operands(node))
        shapes = self._of_shapes(node.operands)
        read = shapes if node.type in ("Shape", "Size") else self._of_elements(node.operands)
        if node.type.startswith("Random") or (node.essential and node.domain != _opsets.ONNX):
            read |= {_Source(_Kind.DATA), _ELEMENTS}
        if _ELEMENTS in sizing and (node in self.blockers or any(map(self._is_new, node.results))):
            self.blockers[node] = sizing
        for value in node.results:
            self._define(value, read, sizing | shapes)

    def _visit_bodies(self, node: Node) -> None:
        given = self._of_elements(node.operands)
        for body in node.bodies:
            if _opsets.standard_type(node) == "Loop":
                self._visit_loop(node, body)
                continue
            for value in body.inputs:
                self._define(value, given, self._of_shapes(node.operands))
            self.visit(body)
        control = self._control(node)
        if control is not None:
            self.blockers[node] = control
        # From the end, since a Loop's body first gives its condition.
        columns = [each.outputs[::-1] for each in node.bodies]
        for output, *results in zip(node.outputs[::-1], *columns, strict=False):
            if output is not None:
                read = given | (control or _NOTHING) | self._of_elements(results)
                self._define(output, read, (control or _NOTHING) | self._of_shapes(results))

    def _visit_loop(self, node: Node, body: Graph) -> None:
        """To a fixed point, since an iteration reads what the one before has given."""
        self._elements.update(dict.fromkeys(body.inputs[:1], frozenset({_Source(_Kind.ITERATION)})))
        carried = list(zip(body.inputs[1:], node.inputs[1:], body.outputs, strict=False))
        known = None
        while known != (now := [self._of_elements(filter(None, each)) for each in carried]):
            for (value, first, last), read in zip(carried, now, strict=True):
                self._define(value, read, self._of_shapes(filter(None, (first, last))))
            self.visit(body)
            known = now

    def _control(self, node: Node) -> _Sources | None:
        """What decides which of the node's bodies run, and how often."""
        match _opsets.standard_type(node):
            case "If":
                return self._of_elements(node.operands)
            case "Loop":
                conditions = node.bodies[0].outputs[:1] if node.optional(1) else []
                return self._of_elements([*filter(None, node.inputs[:2]), *conditions])
            case "Scan" if _opsets.is_well_formed(node):
                scanned, axis = node.operands[-1], (node.attrs.get("scan_input_axes") or [0])[-1]
                if scanned.shape is None:
                    return self._of_shapes([scanned])
                return self._of_dims(scanned.shape[axis:][:1]) - {_ELEMENTS}
        return None

    def _is_new(self, value: Value) -> bool:
        """Whether it has a dim that no earlier tensor has."""
        return value.shape is None or self._has_new_symbol(value.shape)

    def _has_new_symbol(self, dims: Iterable[object]) -> bool:
        """Whether one of them has a symbol that has not been part of a shape yet."""
        return any(_ELEMENTS in self._symbols.get(each, {_ELEMENTS}) for each in symbols_in(dims))

    def _define(self, value: Value, elements: _Sources, shape: _Sources) -> None:
        self._elements[value] = elements
        self._ranks[value] = shape = shape - {_ELEMENTS}
        for symbol in symbols_in(value.shape or ()):
            self._symbols[symbol] = self._symbols.get(symbol, shape) - {_ELEMENTS}
        for symbol in symbols_in(() if value.elements is None else value.elements.flat):
            self._symbols.setdefault(symbol, elements)

    def _of_elements(self, values: Iterable[Value]) -> _Sources:
        return _union(
            self._elements.get(value, _NOTHING)
            if value.elements is None
            else self._of_dims(value.elements.flat)
            for value in map(Value.resolved, values)
        )

    def _of_shapes(self, values: Iterable[Value]) -> _Sources:
        return _union(
            self._ranks.get(value, _NOTHING) if value.shape is None else self._of_dims(value.shape)
            for value in map(Value.resolved, values)
        )

    def _of_dims(self, dims: Iterable[object]) -> _Sources:
        return _union(self._symbols.get(symbol, _NOTHING) for symbol in symbols_in(dims))


def _union(sets: Iterable[_Sources]) -> _Sources:
    return _NOTHING.union(*sets)


def _sizing_operands(node: Node) -> list[Value]:
    positions = _SIZING_OPERANDS.get(node.type, ()) if node.domain == _opsets.ONNX else ()
    return [value for value in map(node.optional, positions) if value is not None]


def _is_setting(value: Value) -> bool:
    shape = value.shape
    if shape is None or value.dtype is None or not all(isinstance(dim, int) for dim in shape):
        return False
    return prod(value.static_shape) <= (1 if value.dtype.kind == "f" else _MOST_TO_SET)


def _described(node: Node, sources: _Sources) -> Blocker:
    def names(*kinds: _Kind) -> tuple[str, ...]:
        return tuple(sorted({each.name for each in sources if each.kind in kinds and each.name}))

    kinds = {each.kind for each in sources}
    options = [
        f"{flag} {' '.join(f'{quote(name)}={placeholder}' for name in names(kind))}"
        for kind, flag, placeholder in (
            (_Kind.SETTING, "--set", "VALUE"),
            (_Kind.DIM, "--dim", "SIZE"),
            (_Kind.SHAPE, "--input-shape", "SHAPE"),
        )
        if kind in kinds
    ]
    if node.type in ("Loop", "Scan") or _Kind.ITERATION in kinds:
        options.append("--unroll-loops")
    return Blocker(
        node.label,
        node.type,
        node.domain,
        is_control_flow=bool(node.bodies),
        inputs=names(_Kind.SETTING, _Kind.DATA, _Kind.SHAPE),
        dims=names(_Kind.DIM),
        remedy="" if _Kind.DATA in kinds else " ".join(options),
    )
