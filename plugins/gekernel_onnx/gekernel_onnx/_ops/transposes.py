"""Transpose, and how it moves through other ops to meet another."""

from functools import partial

from gekernel_core import guards
from gekernel_core.folding import Builder, Evaluator, Node, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import permutation, standard_ops
from gekernel_onnx._ops.padding import paddings
from gekernel_onnx._ops.regions import (
    BROADCASTING,
    Region,
    data_operands,
    is_single,
    is_whole,
    passes_transposes,
    region_before,
)
from gekernel_onnx._schema._dtypes import INT64

ops = standard_ops()

_STEPS_AHEAD = 6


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
    """Merge two Transposes in a row."""
    earlier = build.match(node.input(0), "Transpose")
    if earlier is None or not node.results[0].shape:
        return None
    first, second = (
        permutation(each, len(node.results[0].known_shape)) for each in (earlier, node)
    )
    return build.node("Transpose", earlier.input(0), perm=[first[axis] for axis in second])


@ops.rewrite("Transpose")
def _hoist_transpose(node: Node, build: Builder) -> Value | None:
    """Move a Transpose up through elementwise ops, Pad, Concat and Split, if fewer remain."""
    last = node.input(0).producer
    if last is None or last.type == "Split" or not passes_transposes(last):
        return None
    order = permutation(node, len(node.results[0].known_shape))
    region = region_before(
        node, build, lambda x: len(_order_of(x, build)) == len(order), passes_transposes
    )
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
    return _permuted_region(region, moved, order, build)


@ops.rewrite("Concat", *BROADCASTING)
def _sink_transposes(node: Node, build: Builder) -> Value | None:
    """Replace equal Transposes of an op's inputs by one Transpose of its result."""
    transposed = {x for x in node.inputs if x and x.producer and x.producer.type == "Transpose"}
    if len(transposed) < 2 or not passes_transposes(node):
        return None
    shape, region = node.results[0].known_shape, Region([node])
    moved = [leaf for leaf in region.leaves if not is_single(leaf, len(shape))]
    computed = [leaf for leaf in moved if leaf.constant is None]
    order = _order_of(computed[0], build) if len(computed) > 1 else []
    if not order or any(_order_of(leaf, build) != order for leaf in computed):
        return None
    # The Transpose that comes must be no larger than those that go.
    freed = [leaf for leaf in computed if region.frees(leaf, build)]
    is_large = any(is_whole(leaf, node.results[0]) for leaf in freed)
    if len(order) != len(shape) or not (freed == computed if node.type == "Concat" else is_large):
        return None
    if not all(leaf in computed or region.may_rearrange(leaf, build) for leaf in moved):
        return None
    result = _permuted_region(region, moved, _inverse(order), build)
    return build.node("Transpose", result, perm=order)


@ops.rewrite("Split")
def _split_before_transpose(node: Node, build: Builder) -> list[Value | None] | None:
    """Move a Transpose behind a Split, if at least half of the parts are transposed back."""
    order = _order_of(node.input(0), build)
    if not order:
        return None
    x, back = build.producer(node.input(0), "Transpose", single_use=True).input(0), _inverse(order)
    used = [part for part in node.results if build.use_count(part)]
    if 2 * sum(_ends_in_transpose(part, back, build) for part in used) < len(used):
        return None
    parts = _permuted_node(back, build, node, x)
    return [part and build.node("Transpose", part, perm=order) for part in parts]


def _ends_in_transpose(value: Value, order: list[int], build: Builder) -> bool:
    """Whether a value goes only to such a Transpose, by way of ops that need no other."""
    for _ in range(_STEPS_AHEAD):
        readers = build.readers(value)
        if build.use_count(value) != 1 or not readers or len(readers[0].results) != 1:
            return False
        reader, result = readers[0], readers[0].results[0]
        if reader.type == "Transpose":
            return _order_of(result, build) == order
        if not (build.match(result, reader.type) and passes_transposes(reader)):
            return False
        if not all(x is value or is_single(x, len(order)) for x in data_operands(reader)):
            return False
        value = result
    return False


def _order_of(value: Value, build: Builder) -> list[int]:
    """The permutation of the Transpose that computes a value at run time, if one does."""
    transpose = build.match(value, "Transpose")
    if transpose is None or value.constant is not None or value.shape is None:
        return []
    return permutation(transpose, len(value.shape))


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _permuted_region(region: Region, moved: list[Value], order: list[int], build: Builder) -> Value:
    """The result of a region, with its axes in this order."""
    leaves = {leaf: _permuted(leaf, order, build) for leaf in moved}
    return region.copy(build, leaves, partial(_permuted_node, order, build))


def _permuted_node(
    order: list[int], build: Builder, node: Node, *inputs: Value | None
) -> list[Value | None]:
    """A copy of a node, for data whose axes have been put in this order."""
    if node.type == "Pad":
        amounts = paddings(node)
        pads = Value.of_dims([amounts[axis][end] for end in (0, 1) for axis in order], INT64).ints
        if "pads" in node.attrs:
            return build.copy(node, inputs[0], pads=pads)
        return build.copy(node, inputs[0], pads, *filter(None, node.inputs[2:3]))
    if node.type not in ("Concat", "Split"):
        return build.copy(node, *inputs)
    axis = order.index(guards.axis(node.attrs.get("axis", 0), len(order)))
    count = len(data_operands(node))
    return build.copy(node, *inputs[:count], *node.inputs[count:], axis=axis)


def _permuted(value: Value, order: list[int], build: Builder) -> Value:
    """A leaf of a region, as it must be once the result has its axes in this order."""
    if _order_of(value, build) == _inverse(order):
        return build.producer(value, "Transpose").input(0)
    make = build.node if value.constant is None else build.compute
    if missing := len(order) - len(value.known_shape):
        value = make("Unsqueeze", value, list(range(missing)))
    return make("Transpose", value, perm=order)
