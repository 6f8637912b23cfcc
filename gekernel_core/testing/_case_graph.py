"""A case as a neutral graph, of whose inputs the folder is told more or less."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from math import inf
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from gekernel_core._plugins.result import Status
from gekernel_core._types.dims import Dim, _Atom, _lone_atom, _of_atom, _substituted
from gekernel_core._types.tensor import Tensor
from gekernel_core.folding import Graph, Model, Node, Value
from gekernel_core.folding._ir.graph import MAX_ELEMENTS
from gekernel_core.testing._case import Case

Knowledge: TypeAlias = Literal[
    "symbolic elements",
    "static dims",
    "a symbolic first dim",
    "a symbol for each size",
    "a symbol for each dim",
    "an unknown rank",
]
VersionOf: TypeAlias = Callable[[str, str], int | None]


class View(NamedTuple):
    """Which of a case's tensors are fed at run time, and what is known of those."""

    fed: Collection[Tensor] = ()
    knowledge: Knowledge = "static dims"


def leaves(case: Case) -> list[Tensor]:
    """The tensors that a case reads, directly or through the cases that feed it."""
    found: list[Tensor] = []
    for x, producer in zip(case.inputs, case.producers, strict=True):
        found += leaves(producer) if producer else [x] if x else []
    return list(dict.fromkeys(found))


def views(case: Case) -> Iterator[View]:
    """All constant; then each tensor alone, all but each, and all, as run-time inputs."""
    yield View()
    tensors = tuple(leaves(case))
    others = [tuple(x for x in tensors if x != constant) for constant in tensors]
    for fed in filter(None, dict.fromkeys([*((x,) for x in tensors), *others, tensors])):
        yield from (View(fed, knowledge) for knowledge in get_args(Knowledge))


class NeutralModel(Model):
    """A graph without a format. `version_of(domain, op_type)` gives a new node its version.

    With a `host`, an empty model of some format, new nodes are spelled and inferred as that does.
    """

    nbytes = 0

    def __init__(self, graph: Graph, version_of: VersionOf, host: Model | None = None) -> None:
        self.graph = graph
        self.notation = host.notation if host else None
        self._version_of = version_of
        self._host = host

    def infer(self, node: Node) -> None:
        if self._host and node.source is not None:
            self._host.infer(node)

    def spell(self, old: Node, replacement: Graph) -> None:
        if self._host:
            self._host.spell(old, replacement)
            return
        for node in replacement.nodes:
            is_local = node.domain == old.domain and old.version is not None
            node.version = old.version if is_local else self._version_of(node.domain, node.type)

    def size_of(self, item: Value | Node) -> int:
        return 0

    def apply(self, target: Path | None) -> int:
        return 0

    def count_ops(self) -> Mapping[str, int]:
        return Counter(node.type for node in self.graph.all_nodes())

    def save(self, target: Path) -> None:
        raise NotImplementedError


class CaseGraph:
    """The nodes of a case in `graph`, with what its inputs and symbols stand for."""

    def __init__(self, case: Case, view: View, version_of: VersionOf) -> None:
        self.graph = Graph()
        self.feeds: dict[Value, Tensor] = {}
        self._numbers: dict[_Atom, int] = {}
        self._sizes: dict[int, Dim] = {}
        self._nodes: dict[int, Node] = {}
        self._version_of = version_of
        self._leaves = {x: self._leaf(f"x{i}", x, view) for i, x in enumerate(leaves(case))}
        self.graph.outputs = self._node(case).results

    def may_be(self, dim: int | Dim, number: int) -> bool:
        """Whether a dim can come to this number. A new symbol stands for it from then on."""
        for atom, value in self._numbers.items():
            dim = dim if isinstance(dim, int) else _substituted(dim, atom, value)
        if symbol := _lone_atom(dim):
            self._numbers[symbol] = number
        low, high = Dim.bounds(dim)
        return low <= number <= high

    def __str__(self) -> str:
        return ", ".join(
            f"{x.desc} as {spelled(value)}" if value in self.feeds else f"the constant {x.desc}"
            for x, value in self._leaves.items()
        )

    def _node(self, case: Case) -> Node:
        if id(case) not in self._nodes:
            op, pairs = case.op, zip(case.inputs, case.producers, strict=True)
            inputs = [self._input(x, producer) for x, producer in pairs]
            if isinstance(case.expected, Status):
                outputs = [Value() for _ in op.outputs or [None]]
            else:
                outputs = [Value(declared=y.dtype) for y in case.expected]
            version = self._version_of(op.domain, op.type) if op.version is None else op.version
            name = op.name or op.type
            node = Node(op.type, op.domain, inputs, [*outputs], name, version, op.attrs)
            self._nodes[id(case)] = node
            self.graph.nodes.append(node)
        return self._nodes[id(case)]

    def _input(self, x: Tensor | None, producer: Case | None) -> Value | None:
        if producer is not None:
            return self._node(producer).outputs[0]
        return None if x is None else self._leaves[x]

    def _leaf(self, name: str, x: Tensor, view: View) -> Value:
        if x not in view.fed:
            self.graph.constants.append(Value.of(x, name))
            return self.graph.constants[-1]
        value = Value(name, x.dtype, self._shape(name, x.shape, view.knowledge))
        could_be_dims = x.dtype.kind == "i" and 0 < x.array.size <= MAX_ELEMENTS
        if view.knowledge == "symbolic elements" and could_be_dims:
            numbers = enumerate(map(int, x.array.flat))
            elements = [n if n < 0 else self._symbol(f"{name}[{i}]", n) for i, n in numbers]
            value.elements = np.array(elements, object).reshape(x.shape)
        self.feeds[value] = x
        self.graph.inputs.append(value)
        return value

    def _shape(
        self, name: str, sizes: tuple[int, ...], knowledge: Knowledge
    ) -> tuple[int | Dim, ...] | None:
        if knowledge == "an unknown rank":
            return None
        if knowledge == "a symbol for each size":
            return tuple(self._sizes.setdefault(n, self._symbol(f"n{n}", n)) for n in sizes)
        count = {"a symbol for each dim": len(sizes), "a symbolic first dim": 1}.get(knowledge, 0)
        return tuple(
            self._symbol(f"{name}_{axis}", n) if axis < count else n for axis, n in enumerate(sizes)
        )

    def _symbol(self, name: str, number: int) -> Dim:
        atom = _Atom((0, inf), name=name)
        self._numbers[atom] = number
        return _of_atom(atom)


def spelled(value: Value) -> str:
    """A value's dtype and shape, with the names of its symbols."""
    return f"{value.dtype}{'[...]' if value.shape is None else list(value.shape)}"
