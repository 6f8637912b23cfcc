"""Transpose, and how it moves through elementwise ops to meet another."""

from gekernel_core.folding import Builder, Evaluator, Node, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import permutation, standard_ops
from gekernel_onnx._ops.regions import (
    BROADCASTING,
    Region,
    follows_elementwise,
    is_single,
    region_before,
)

ops = standard_ops()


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


@ops.rewrite("Transpose")
def _hoist_transpose(node: Node, build: Builder) -> Value | None:
    """Transpose the inputs of elementwise ops and not their result, if fewer Transposes remain."""
    if not follows_elementwise(node):
        return None
    order = permutation(node, len(node.results[0].known_shape))
    region = region_before(node, build, lambda x: len(_order_of(x, build)) == len(order))
    if region is None:
        return None
    moved = [leaf for leaf in region.leaves if not is_single(leaf, len(order))]
    saved = 1
    for leaf in moved:
        if earlier := _order_of(leaf, build):
            saved += region.frees(leaf, build) - (earlier != _inverse(order))
        elif leaf.constant is None and not (leaf.producer and leaf.producer.pinned):
            saved -= 1
        elif not region.may_rearrange(leaf, build):
            return None
    if saved < 1 or any(x.constant is None and len(x.known_shape) != len(order) for x in moved):
        return None
    return region.copy(build, {leaf: _permuted(leaf, order, build) for leaf in moved})


@ops.rewrite(*BROADCASTING)
def _sink_transposes(node: Node, build: Builder) -> Value | None:
    """Inputs that are transposed alike give way to one Transpose of the result."""
    transposed = {x for x in node.operands if x.producer and x.producer.type == "Transpose"}
    if len(transposed) < 2:
        return None
    shape, region = node.results[0].known_shape, Region([node])
    moved = [leaf for leaf in region.leaves if not is_single(leaf, len(shape))]
    computed = [leaf for leaf in moved if leaf.constant is None]
    order = _order_of(computed[0], build) if len(computed) > 1 else []
    if not order or any(_order_of(leaf, build) != order for leaf in computed):
        return None
    # The Transpose that comes must be no larger than one that goes.
    whole = [leaf for leaf in computed if leaf.known_shape.count(1) == shape.count(1)]
    if len(order) != len(shape) or not any(region.frees(leaf, build) for leaf in whole):
        return None
    if not all(leaf in computed or region.may_rearrange(leaf, build) for leaf in moved):
        return None
    result = region.copy(build, {leaf: _permuted(leaf, _inverse(order), build) for leaf in moved})
    return build.node("Transpose", result, perm=order)


def _order_of(value: Value, build: Builder) -> list[int]:
    """The permutation of the Transpose that computes a value at run time, if one does."""
    transpose = build.match(value, "Transpose")
    if transpose is None or value.constant is not None or value.shape is None:
        return []
    return permutation(transpose, len(value.shape))


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _permuted(value: Value, order: list[int], build: Builder) -> Value:
    """An operand of an elementwise op, as it must be once the result has its axes in this order."""
    if _order_of(value, build) == _inverse(order):
        return build.producer(value, "Transpose").input(0)
    make = build.node if value.constant is None else build.compute
    if missing := len(order) - len(value.known_shape):
        value = make("Unsqueeze", value, list(range(missing)))
    return make("Transpose", value, perm=order)
