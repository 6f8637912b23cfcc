"""Which fusion is tried on which op, and in what order."""

import numpy as np

from gekernel_core import OpSet
from gekernel_core.folding import Builder, Node, Value

OPS = OpSet("ai.onnx", versions=range(7, 30))


@OPS.rewrite("Add", group="fuse")
def remove_add_of_zeros(node: Node, build: Builder) -> Value | None:
    """`x + 0` is `x`, except that it turns -0.0 into 0.0."""
    for x, zeros in (node.operands, node.operands[::-1]):
        if zeros.constant and zeros.shape == () and not np.any(zeros.array):
            return x
    return None
