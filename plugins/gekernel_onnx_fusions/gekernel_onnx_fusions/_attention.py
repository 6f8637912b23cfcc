"""Recognises the scale of an attention, which converters look for."""

from gekernel_core.folding import Builder, Node, Value
from gekernel_onnx_fusions._values import VIEWS, reachable

# What lies between a projection, the scores and their Softmax: heads, caches, rotations and masks.
_PASSING = (
    *VIEWS,
    "Add",
    "Cast",
    "Concat",
    "Div",
    "Expand",
    "Mul",
    "Slice",
    "Split",
    "Sub",
    "Where",
)


def reaches_attention(value: Value, build: Builder) -> bool:
    """Whether the value is a query or a key: it enters a product whose result enters a Softmax."""

    def readers(start: Value, *op_types: str) -> list[Node]:
        def passed(x: Value) -> list[Value]:
            return [y for node in build.readers(x) if node.type in _PASSING for y in node.results]

        values = reachable(start, passed)
        return [node for x in values for node in build.readers(x) if node.type in op_types]

    return any(
        not any(x.constant for x in product.operands) and readers(product.results[0], "Softmax")
        for product in readers(value, "Einsum", "Gemm", "MatMul")
    )
