"""Shape barriers: nodes that pass a tensor on, and leave a runtime's inference without its rank."""

from functools import cached_property
from itertools import count
from typing import Any

from onnx import GraphProto, NodeProto, TensorProto, helper

from gekernel_core.folding import Graph, Target, Value
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._dtypes import to_onnx


class ShapeBarriers:
    """Makes the barriers of one model.

    Args:
        graph: The main graph.
        version: That of the model's op set.
        target: If it lacks sequences, a Loop serves.
    """

    def __init__(self, graph: Graph, version: int | None, target: Target) -> None:
        self._has_sequences = not any(map(target.lacks, ("SequenceConstruct", "SequenceAt")))
        self._graph = graph
        self._version = version
        self._passed = ""
        self._numbers = count(1)
        self.ops: list[tuple[str, str]] = []
        """The op of each node made, and the name of the value that its barrier passes on."""
        self.constants: dict[tuple[int, int], TensorProto] = {}
        """What the barriers read. They go into the main graph, as IR 3 demands."""

    def append(self, graph: GraphProto, x: Value, name: str) -> str:
        """Add to `graph` a barrier for `x`, which has this name there. Gives the result's."""
        elem_type, self._passed = to_onnx(x.dtype), name
        if self._has_sequences and self._takes("SequenceConstruct", elem_type):
            # What is known of an item is what all items have in common.
            other = self._zeros(elem_type, 2 if x.shape is None else len(x.shape) + 1)
            pair = self._node(graph, "SequenceConstruct", name, other)
            return self._node(graph, "SequenceAt", pair, self._zeros(TensorProto.INT64, 0))
        if self._takes("Loop", elem_type):
            return self._empty_loop(graph, name, elem_type)
        # Op sets 13 to 15 have bfloat16, but neither op takes it.
        wide = self._node(graph, "Cast", name, to=TensorProto.FLOAT)
        passed = self._empty_loop(graph, wide, TensorProto.FLOAT)
        return self._node(graph, "Cast", passed, to=elem_type)

    def _empty_loop(self, graph: GraphProto, name: str, elem_type: int) -> str:
        """Nothing is known of a carried value's shape, since any iteration may change it."""
        body = GraphProto(name="shape_barrier")
        for kind, shape in ((TensorProto.INT64, []), (TensorProto.BOOL, []), (elem_type, None)):
            body.input.append(helper.make_tensor_value_info(self._fresh(), kind, shape))
        for port in body.input[1:]:
            body.output.add(name=self._node(body, "Identity", port.name), type=port.type)
        return self._node(graph, "Loop", self._zeros(TensorProto.INT64, 0), "", name, body=body)

    def _takes(self, op_type: str, elem_type: int) -> bool:
        definition = _opsets.schema(op_type, _opsets.ONNX, self._version)
        kind = f"tensor({TensorProto.DataType.Name(elem_type).lower()})"
        return definition is not None and kind in definition.inputs[-1].types

    def _zeros(self, elem_type: int, rank: int) -> str:
        """An empty constant, or at rank 0 the integer 0."""
        if (elem_type, rank) not in self.constants:
            tensor = TensorProto(name=self._fresh(), data_type=elem_type, dims=[0] * rank)
            tensor.int64_data.extend([] if rank else [0])
            self.constants[elem_type, rank] = tensor
        return self.constants[elem_type, rank].name

    def _node(self, graph: GraphProto, op_type: str, *inputs: str, **attrs: Any) -> str:
        node: NodeProto = helper.make_node(op_type, inputs, [self._fresh()], **attrs)
        graph.node.append(node)
        self.ops.append((op_type, self._passed))
        return node.output[0]

    def _fresh(self) -> str:
        return f"{self._stem}{next(self._numbers)}"

    @cached_property
    def _stem(self) -> str:
        """One that no name in any scope begins with."""
        nodes = list(self._graph.all_nodes())
        graphs = [self._graph, *(body for node in nodes for body in node.bodies)]
        values = [value for node in nodes for value in node.results]
        values += [value for g in graphs for value in (*g.inputs, *g.constants, *g.opaque)]
        stem = "shape_barrier_"
        while any(value.name.startswith(stem) for value in values):
            stem += "_"
        return stem
