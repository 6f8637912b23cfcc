"""What `--assume-finite` removes: choices that are taken only where an activation is NaN.

An infinity stays possible, since attention masks hold them.
"""

from gekernel_core.folding import Builder, Node, Value
from gekernel_onnx._ops.common import standard_ops
from gekernel_onnx._ops.regions import is_single

ops = standard_ops()


@ops.rewrite("Where", group="finite")
def _drop_nan_guard(node: Node, build: Builder) -> Value | None:
    """Replace `Where(IsNaN(x), 0, x)`, which PyTorch puts behind attention's Softmax, by `x`."""
    condition, kept, dropped = node.input(0), node.input(2), node.input(1)
    while negation := build.match(condition, "Not"):
        condition, kept, dropped = negation.input(0), dropped, kept
    test = build.producer(condition, "IsNaN", "Equal")
    x = test.input(0)
    if x.constant is not None or test.operands[-1] is not x:
        return None
    if test.type == "Equal":  # `x == x` is how older exporters test for a number.
        kept, dropped = dropped, kept
    # The Where must not be what broadcasts the result.
    if kept is x and is_single(dropped, len(x.shape or ())):
        return kept
    return kept if kept.known_shape == node.results[0].shape else None
