"""Finds the folds that could stop TensorFlow from importing the output.

The importer checks the shapes of every node, even of one that never runs. A fold can show it a
shape or a constant that it could not work out before, and that such a node does not fit.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from gekernel_core import FoldError, NotChanged
from gekernel_core.folding import Node, Value
from gekernel_tensorflow import _ops
from gekernel_tensorflow._control_flow._branches import is_back_edge
from gekernel_tensorflow._loadability._constraints import CALLS, fits, takes_any_shape
from gekernel_tensorflow._ops import common, elementwise
from gekernel_tensorflow._reading._reader import Reader

_Guards: TypeAlias = frozenset[tuple[Value, int]]
"""The predicates, each with a side of its Switch, on which it depends whether a value exists."""

_COPIES = ("Identity", "PreventGradient", "Snapshot", "StopGradient", "Switch")
# TensorFlow takes the shapes of their outputs from attrs alone.
_SHAPED_BY_ATTRS = {
    *CALLS,
    *(f"TensorArray{verb}V3" for verb in ("", "Read", "Scatter", "Size", "Write")),
}
# TensorFlow takes a dim of the result from any input that has it, and our rules from one.
_UNIFYING = {
    *("AddN", "CropAndResize", "Einsum", "FakeQuantWithMinMaxVarsPerChannel", "Pack"),
    *("ReverseSequence", "Select", *elementwise.GRADIENTS.split()),
}


class Misfits:
    """Compares the graph as it was read with what the fold made of it. Make it before the fold."""

    def __init__(self, reader: Reader, skip_ops: Collection[str]) -> None:
        self._reader = reader
        self._pins = reader.inputs.pins
        self._skip_ops = skip_ops
        self._inputs = {node: node.operands for node in reader.graph.nodes}
        self._waits = {node: node.after for node in reader.graph.nodes}
        self._literals = set(reader.graph.constants)
        """What TensorFlow can compute from the Const nodes of the input."""
        self._entered: set[Value] = set()
        """The floats that a loop computes from those. TensorFlow knows their shapes."""
        self._revealing: set[Node] = set()
        """The nodes whose fold, or pin, may show TensorFlow more."""
        self._exposed: set[Node | None] = set()
        """Those, and the nodes of whose outputs it may then know more."""
        self._opaque: set[Value] = set()
        """The values of which TensorFlow may know more than the fold does."""
        self._guards: defaultdict[Value, _Guards] = defaultdict(frozenset)

    def culprits(self, *, doubts_all: bool) -> dict[str, Node]:
        """The nodes to leave as they were, by name, each with a node that might not import.

        With `doubts_all`, no node that may never run is trusted to fit.

        Raises:
            FoldError: The pinned shapes fit no run of the graph.
        """
        self._find_revealing()
        culprits: dict[str, Node] = {}
        seen: set[Node] = set()
        failing: dict[Node, Node] = {}
        for node in self._reader.graph.nodes:
            origin = node.origin or node
            if origin not in self._inputs:
                continue
            sources = [value.producer for value in self._inputs[origin]]
            if node.name in self._reader.inputs.fed and node.type not in _ops.INPUTS:
                # A session refuses a feed that does not fit the shape that it has inferred.
                causes = self._causes(sources, set())
                culprits.update((c.name, node) for c in causes if c.name not in self._pins)
            if takes_any_shape(node):
                continue
            if node.origin is None and self._exposed.isdisjoint(sources):
                continue
            verdict = fits(node) if node in self._reader.signatures else None
            is_clear = self._opaque.isdisjoint((*self._inputs[origin], *node.operands))
            is_sure = verdict and is_clear and not doubts_all
            if verdict is False or (self._guards[origin.results[0]] and not is_sure):
                causes = self._causes([origin] if node.origin else sources, seen)
                culprits.update((cause.name, node) for cause in causes)
            if verdict is False:
                failing[origin] = node
        if failing and self._pins:
            self._require_a_run(failing)
        return culprits

    def may_never_run(self, node: Node) -> bool:
        """Whether a node of the input lies in a branch or a loop's body. Ask `culprits` first."""
        return bool(self._guards[node.results[0]])

    def _find_revealing(self) -> None:
        # A no-op with control dependencies is not replaced: its readers go round it.
        bypassed = {
            old.producer
            for node, inputs in self._inputs.items()
            for old, new in zip(inputs, node.operands, strict=True)
            if old is not new and old.resolved() is not new.resolved()
        }
        for node, inputs in self._inputs.items():
            if node.name in self._reader.inlined:
                self._revealing.add(node)
            elif self._is_literal(node):
                self._literals.update(node.results)
            elif self._is_entered(node):
                self._entered.update(node.results)
            elif node.name in self._pins or self._reveals(node, node in bypassed):
                self._revealing.add(node)
            sources = [value.producer for value in self._shape_sources(node)]
            if node in self._revealing or not self._exposed.isdisjoint(sources):
                self._exposed.add(node)
            self._opaque.update(v for v in node.results if self._is_opaque(node, v))
            self._follow_guards(node, inputs)

    def _is_literal(self, node: Node) -> bool:
        if node.type == "Const":
            return True
        return self._literals >= {*self._inputs[node]} and self._has_static_rule(node)

    def _is_entered(self, node: Node) -> bool:
        if any(v.dtype is None or v.dtype.kind != "f" for v in node.results):
            return False
        if not all(v in self._literals or v in self._entered for v in self._inputs[node]):
            return False
        if node.type == "Enter":
            return bool(node.attrs.get("is_constant"))
        return self._has_static_rule(node)

    def _has_static_rule(self, node: Node) -> bool:
        signature = self._reader.signatures.get(node)
        if not signature or node.type not in _ops.PURE:
            return False
        # The length of some results is known only once they are computed.
        is_float_range = node.type == "Range" and node.input(0).dtype not in ("int32", "int64")
        return signature.rule not in (None, common.vectors) and not is_float_range

    def _reveals(self, node: Node, is_bypassed: bool) -> bool:
        if not is_bypassed and all(v.resolved() is v and not v.constant for v in node.results):
            return False
        if node.type == "Switch":  # TensorFlow may not look through it for values.
            return bool(node.input(0).constant or node.input(0).elements is not None)
        if node.type in _COPIES and node in self._reader.signatures:
            x, result = node.input(0).resolved(), node.results[0].resolved()
            return result.elements is not None and result is not x
        earlier = node.results[0].resolved().producer
        return not (
            earlier in self._inputs
            and earlier is not node
            and earlier not in self._revealing
            and node.key is not None
            and (earlier.key, earlier.inputs) == (node.key, node.inputs)
            and _record(earlier) in (None, _record(node))
        )

    def _shape_sources(self, node: Node) -> Sequence[Value]:
        """The inputs from which TensorFlow infers the node's outputs."""
        inputs = self._inputs[node]
        if node.type == "PlaceholderWithDefault":
            return inputs if node in self._revealing else ()
        if node.type in _SHAPED_BY_ATTRS or _is_loop_variable(node):
            return ()
        return inputs[:1] if node.type == "Switch" else inputs

    def _is_opaque(self, node: Node, value: Value) -> bool:
        value = value.resolved()
        if value.constant or _is_loop_variable(node) or node.type in _ops.INPUTS:
            return False
        if node.name in self._reader.inputs.fed:
            return True
        is_index = value.dtype is None or value.dtype.kind in "iub"
        if (
            value.shape is not None
            and all(isinstance(d, int) for d in value.shape)
            and not is_index
        ):
            return False
        if node not in self._reader.signatures or not self._opaque.isdisjoint(
            self._shape_sources(node)
        ):
            return True
        if node.type in _ops.CONTROL_FLOW or node.type in _COPIES:
            return is_index and any(v.constant or v.elements is not None for v in node.operands[:1])
        is_left = node.pinned or node.type in self._skip_ops
        if value.shape is None or (
            is_index and (is_left or all(v.constant for v in node.operands))
        ):
            return True
        if node.type == "BiasAdd" or node.type.startswith("FusedBatchNorm"):
            return not all(isinstance(dim, int) for dim in value.shape[1:])
        return node.type in _UNIFYING and len({v.shape for v in node.operands}) > 1

    def _follow_guards(self, node: Node, inputs: Sequence[Value]) -> None:
        each = [self._guards[value] for value in inputs]
        if node.type.endswith("Merge"):
            each = [_merged([self._guards[v] for v in inputs if not is_back_edge(v)])]
        each += (self._guards[value] for value in self._waits[node])
        guards: _Guards = frozenset().union(*each)
        for value in node.results:
            self._guards[value] = guards
            if node.type.endswith(("Switch", "SwitchN")) and len(inputs) == 2:
                predicate, side = node.input(1).resolved(), value.source.index_
                if side >= 0 and not _is_always_taken(predicate, side):
                    self._guards[value] |= {(predicate, side if node.type != "_SwitchN" else 2)}

    def _causes(self, nodes: Iterable[Node | None], seen: set[Node]) -> list[Node]:
        """The revealing nodes among these and before them, other than those that were `seen`."""
        causes, pending = [], list(nodes)
        while pending:
            node = pending.pop()
            if node is not None and node in self._exposed and node not in seen:
                seen.add(node)
                causes += [node] if node in self._revealing else []
                pending += (value.producer for value in self._shape_sources(node))
        return causes

    def _is_dead(self, value: Value) -> bool:
        return any(_is_always_taken(p, 1 - side) and p.constant for p, side in self._guards[value])

    def _require_a_run(self, misfits: dict[Node, Node]) -> None:
        """Refuse pins with which an output fails whichever branches are taken."""
        failing: dict[Node | None, Node] = {}
        for node, inputs in self._inputs.items():
            if node.type in _ops.INPUTS:
                continue
            sources = [value.producer for value in inputs if not self._is_dead(value)]
            if node in misfits and any(c.name in self._pins for c in self._causes([node], set())):
                failing[node] = misfits[node]
            elif node.eager and not all(source in failing for source in sources):
                continue
            elif failed := next((failing[s] for s in sources if s in failing), None):
                failing[node] = failed
        for name in self._reader.outputs:
            output = self._reader.nodes[name]
            if (misfit := failing.get(output)) and not self._guards[output.results[0]]:
                given = " and ".join(_spelled(value) for value in misfit.operands)
                raise FoldError(
                    f"--input-shape: with these shapes {name!r} can never be computed, because the "
                    f"{misfit.type} node {misfit.name!r} does not take inputs of shape {given}; "
                    "give shapes that the graph runs on"
                )


def _record(node: Node) -> object:
    return node.source.attr.get("_output_shapes")


def _spelled(value: Value) -> str:
    dims = [str(dim) if isinstance(dim, int) else "?" for dim in value.shape or ()]
    return "?" if value.shape is None else f"[{', '.join(dims)}]"


def _is_loop_variable(node: Node) -> bool:
    """TensorFlow gives it no shape, because that may change between turns."""
    return node.type == "Merge" and any(map(is_back_edge, node.operands))


def _is_always_taken(predicate: Value, side: int) -> bool:
    if predicate.producer is not None and predicate.producer.type == "LoopCond":
        return side == 0  # Every loop ends, but its body may never run.
    try:
        return bool(predicate.array.tolist() == side)
    except NotChanged:
        return False


def _merged(each: Sequence[_Guards]) -> _Guards:
    """The guards of a Merge: those of its inputs, less the predicate that chooses between them."""
    if len(each) != 2:
        return frozenset().union(*each) if all(each) else frozenset()
    first, second = each
    if first <= second or second <= first:
        return first & second
    chosen = [p for p, side in first if side < 2 and (p, 1 - side) in second]
    closed = {(chosen[0], 0), (chosen[0], 1)} if len(chosen) == 1 else set()
    return (first | second) - closed
