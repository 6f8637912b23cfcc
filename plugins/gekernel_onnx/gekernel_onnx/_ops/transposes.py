"""Transpose."""

from gekernel_core.folding import Builder, Evaluator, Node, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import standard_ops

ops = standard_ops()


def permutation(node: Node, rank: int) -> list[int]:
    """The order of a Transpose's axes. By default it reverses them."""
    return list(node.attrs.get("perm", range(rank)[::-1]))


@ops.shape("Transpose")
def _transposed(node: Node) -> Shape:
    shape = node.input(0).known_shape
    return shapes.transposed(shape, permutation(node, len(shape)))


@ops.lower("Transpose")
def _transpose(node: Node, ge: Evaluator) -> Value:
    x = node.input(0)
    if x.shape == ():
        return ge.bypass("Transpose", x)
    order = node.attrs["perm"] if node.attrs else list(range(len(x.known_shape)))[::-1]
    return ge.run("Transpose", x, order)


@ops.rewrite("Transpose")
def _merge_transposes(node: Node, build: Builder) -> Value | None:
    earlier = build.match(node.input(0), "Transpose")
    if earlier is None or not node.results[0].shape:
        return None
    first, second = (
        permutation(each, len(node.results[0].known_shape)) for each in (earlier, node)
    )
    return build.node("Transpose", earlier.input(0), perm=[first[axis] for axis in second])
