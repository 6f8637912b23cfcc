"""Marks the values that must not be merged with equal ones."""

from gekernel_core.folding import Node, Value
from gekernel_onnx._ops.common import VIEWS


def keep_constants_apart(node: Node) -> None:
    """Runtimes do not fuse a quantized op whose constants have other readers."""
    for value in node.operands:
        value.unique = True
        while value.producer and value.producer.inputs and (first := value.producer.inputs[0]):
            if first.unique:
                break
            value, first.unique = first, True


def keep_statistics_apart(node: Node, statistics: list[Value]) -> None:
    """In training, onnxruntime updates the running mean and variance in place.

    So they are not shared, and those that each run computes afresh do not become constants.
    """
    node.key = None
    for value in statistics:
        value.unique = True
        if source := value.producer:
            source.key, source.pinned = None, "a BatchNormalization updates its result in place"
            if source.type in ("Identity", *VIEWS):
                # Its input has the same memory.
                statistics += (x for x in source.operands[:1] if x not in statistics)
