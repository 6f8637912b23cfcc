"""What following a batch and following another size share: the walk, the edits, the refusal."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import mul
from typing import Any

from onnx import NodeProto

from gekernel_core import Dim, FoldError, NotChanged
from gekernel_core.folding import Graph, Model, Node, NotConstant, Probe, Value
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._reading._resized import Resized
from gekernel_onnx._schema._opsets import ONNX


class Walk(ABC):
    """Goes through the main graph and edits it, so that it suits the new sizes of `dims`.

    `before` knows the tensors as they are at the old sizes. The new nodes compute with shapes in
    the plainest way, since the fold comes after.
    """

    def __init__(self, model: Model, dims: Sequence[Resized], before: Probe) -> None:
        self.dims = dims
        self.followed: list[Node] = []
        """The nodes whose targets or other inputs now follow the dims."""
        self.added: list[Node | Value] = []
        self._model = model
        self._graph = model.graph
        self._before = before
        self._inputs = {value.name: value for value in model.graph.inputs}

    def run(self) -> None:
        """Raises `FoldError` at the first node that cannot be shown to suit the new sizes."""
        nodes, self._graph.nodes = _live_nodes(self._graph), []
        for node in nodes:
            old = self._before.visit(node)
            try:
                self._follow(node, old)
            except NotConstant:
                raise self._refusal(node, "has a shape or an argument that is not known") from None
            except NotChanged as reason:
                raise self._refusal(node, str(reason)) from None

    @abstractmethod
    def _follow(self, node: Node, old: Node) -> None:
        """Append the node to the graph, after what it needs. `old` is its inferred copy."""

    def _refusal(self, node: Node, reason: str) -> FoldError:
        remedy = "Keep the old size, or export the model again with the new one"
        if node.bodies:
            remedy += f". If a plain fold removes the {node.type}, change the size of its result"
        return FoldError(
            f"--input-shape cannot change {self.dims[0]}: the {node.type} node {node.label!r} "
            f"{reason}. {remedy}"
        )

    def _append(self, node: Node) -> None:
        self._graph.nodes.append(node)

    def _emit(
        self,
        op_type: str,
        *inputs: Value | list[int] | int,
        into: Value | None = None,
        **attrs: Any,
    ) -> Value:
        """Append a node, and give its output."""
        result = into or Value(f"resized_{op_type.lower()}")
        operands = [x if isinstance(x, Value) else self._constant(x) for x in inputs]
        node = Node(op_type, ONNX, [*operands], [result], attrs=attrs)
        try:
            self._model.spell(Node("", ONNX, [], [], source=NodeProto()), Graph([node]))
        except NotChanged as reason:
            raise NotChanged(f"needs new nodes to follow, and {reason}") from None
        self.added.append(node)
        self._append(node)
        return result

    def _constant(self, content: list[int] | int) -> Value:
        value = Value.of(content, "resized")
        self._graph.constants.append(value)
        self.added.append(value)
        return value

    def _size_of(self, x: Value, axis: int) -> Value:
        """A vector that holds one dim of `x` when the model runs."""
        return self._emit("Gather", self._emit("Shape", x), [axis])

    def _vector(
        self,
        base: Value,
        length: int,
        elements: Mapping[int, Value | int],
        into: Value | None = None,
    ) -> Value:
        """`base`, with other elements at some positions."""
        parts = [
            elements[at] if at in elements else self._emit("Gather", base, [at])
            for at in range(length)
        ]
        vectors = [[part] if isinstance(part, int) else part for part in parts]
        return self._emit("Concat", *vectors, into=into, axis=0)

    def _retarget(self, node: Node, position: int, elements: Mapping[int, Value | int]) -> None:
        """Give the node a target of its own, since others may read the one that it has."""
        if elements:
            (length,) = self._before[node.input(position)].static_shape
            node.inputs[position] = self._vector(node.input(position), length, elements)
            self.followed.append(node)


def strides(shape: Shape) -> list[int | Dim]:
    """For each axis, and for the end, the product of the dims before it."""
    return list(accumulate(shape, mul, initial=1))


def holders(shape: Shape, start: int | Dim, size: int | Dim) -> list[int]:
    """The axes of a reshaped tensor that may hold, whole, a dim that had this stride and size."""
    steps = strides(shape)
    if 0 in steps:
        return []
    return [
        axis
        for axis in range(len(shape))
        if divides(steps[axis], start) and divides(start * size, steps[axis + 1])
    ]


def divides(a: int | Dim, b: int | Dim) -> bool:
    return b % a == 0


def _live_nodes(graph: Graph) -> list[Node]:
    needed, live = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if node.essential or not needed.isdisjoint(node.results):
            needed.update(node.reads)
            live.append(node)
    return live[::-1]
