"""Omits the zeros with which exporters start a recurrent op, and so the nodes that size them."""

from gekernel_core.folding import Graph, Node, Value
from gekernel_onnx._rewrites._builder import Builder

_INITIAL_STATES = (5, 6)
_REARRANGING = ("Expand", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Unsqueeze")
_STEPS_BACK = 6


def zero_states(node: Node, build: Builder) -> Graph | None:
    inputs = [
        None if value and position in _INITIAL_STATES and _is_zeros(value, build) else value
        for position, value in enumerate(node.inputs)
    ]
    return None if inputs == node.inputs else build.with_inputs(inputs)


def _is_zeros(value: Value, build: Builder) -> bool:
    """Only computed zeros count: stored ones cost nothing at run time."""
    for _ in range(_STEPS_BACK):
        node = build.producer(value, "ConstantOfShape", *_REARRANGING)
        if node is None or value.constant is not None:
            return False
        if node.type == "ConstantOfShape":
            return "value" not in node.attrs or not any(node.attrs["value"].array.tobytes())
        value = node.input(0)
        if value.constant is not None:
            return not any(value.array.tobytes())
    return False
