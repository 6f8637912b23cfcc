"""Adds random rounding errors to a model, wherever two right implementations can differ."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, inliner, shape_inference

from gekernel_onnx._schema._attributes import subgraphs

# The largest relative error: a few ulps. A narrow op is computed in float32 and errs by less.
_ERRORS: dict[int, float] = {
    TensorProto.DOUBLE: 4 * 2.0**-52,
    TensorProto.FLOAT: 4 * 2.0**-23,
    TensorProto.FLOAT16: 2 * 2.0**-10,
    TensorProto.BFLOAT16: 2 * 2.0**-7,
}
_NARROW = (TensorProto.FLOAT16, TensorProto.BFLOAT16)

# The error of a sum follows the size of its terms, so it is added to the first input.
_SUMS = {
    *("AveragePool", "Conv", "ConvTranspose", "CumSum", "DFT", "Det", "Einsum", "Gemm", "MatMul"),
    *("GlobalAveragePool", "Mean", "ReduceMean", "ReduceSum", "STFT", "Sum", "BatchNormalization"),
    *("GroupNormalization", "InstanceNormalization", "LayerNormalization"),
}
_ROUNDED = {
    *("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan"),
    *("Tanh", "Erf", "Exp", "Log", "Pow", "Celu", "Elu", "Gelu", "Mish", "Selu", "Sigmoid"),
    *("Softplus", "Softmax", "LogSoftmax", "LpNormalization", "RMSNormalization", "Range"),
    *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceProd", "ReduceSumSquare"),
    # IEEE 754 fixes these, but a runtime may fuse them or keep their results in a wider type.
    *("Add", "Sub", "Mul", "Div", "Reciprocal", "Sqrt", "Cast", "CastLike"),
}


def perturbed(model: ModelProto) -> ModelProto:
    """The model with errors that are seeded, and differ from run to run of one session."""
    if model.functions:
        model = inliner.inline_local_functions(model)
    model = shape_inference.infer_shapes(model)
    _Perturber().visit(model.graph, {})
    return model


class _Perturber:
    def __init__(self) -> None:
        self._numbers = count(1)

    def visit(self, graph: GraphProto, outer: Mapping[str, int]) -> None:
        ports = (*graph.input, *graph.value_info, *graph.output)
        types = {**outer, **{tensor.name: tensor.data_type for tensor in graph.initializer}}
        types.update((port.name, port.type.tensor_type.elem_type) for port in ports)
        nodes = []
        for node in graph.node:
            for body in subgraphs(node):
                self.visit(body, types)
            nodes += self._with_error(node, types) if node.domain in ("", "ai.onnx") else [node]
        graph.ClearField("node")
        graph.node.extend(nodes)

    def _with_error(self, node: NodeProto, types: Mapping[str, int]) -> list[NodeProto]:
        op = node.op_type
        if op in _SUMS and (elem_type := types.get(node.input[0], 0)) in _ERRORS:
            exact, node.input[0] = node.input[0], self._name()
            return [*self._error(exact, node.input[0], elem_type), node]
        elem_type = types.get(node.output[0], 0) if node.output else 0
        if op in _ROUNDED and elem_type in _ERRORS:
            result, node.output[0] = node.output[0], self._name()
            return [node, *self._error(node.output[0], result, elem_type)]
        return [node]

    def _error(self, exact: str, result: str, elem_type: int) -> list[NodeProto]:
        """Nodes that multiply each element by about 1. Without constants, they suit any opset."""
        nodes = []

        def add(op: str, *inputs: str, **attrs: Any) -> str:
            nodes.append(helper.make_node(op, inputs, [name := self._name()], **attrs))
            return name

        wide = TensorProto.FLOAT if elem_type in _NARROW else elem_type
        bound, seed = _ERRORS[elem_type], float(next(self._numbers) * 7919 % 2**24)
        x = add("Cast", exact, to=wide)
        error = add("RandomUniformLike", x, low=-bound, high=bound, seed=seed)
        # Whole numbers such as sizes and masks are exact, and errors there would hide faults.
        has_fraction = add("Cast", add("Less", add("Floor", x), x), to=wide)
        moved = add("Mul", x, add("Exp", add("Mul", error, has_fraction)))
        return [*nodes, helper.make_node("Cast", [moved], [result], to=elem_type)]

    def _name(self) -> str:
        return f"gekernel/perturbed/{next(self._numbers)}"
