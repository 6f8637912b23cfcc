"""Ops that join, split, repeat or pad tensors."""

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Evaluator, Node, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._ops.common import Family, as_it_is, from_input, one

ops = Family()

ops.lower("ConcatOffset", "Pack", "SplitV", "Tile", "Unpack")(as_it_is)


def concat_arguments(node: Node) -> tuple[list[Value], Value]:
    """The parts and the axis, which Concat takes first and ConcatV2 last."""
    if node.type == "Concat":
        return node.operands[1:], node.input(0)
    return node.operands[:-1], node.input(len(node.inputs) - 1)


@ops.declare("Concat", "=INT32 T*N")
@ops.declare("ConcatV2", "T*N Tidx")
def _joined(node: Node) -> Shape:
    parts, axis = concat_arguments(node)
    return shapes.concat([part.known_shape for part in parts], one(axis))


@ops.lower("Concat", "ConcatV2")
def _concat(node: Node, ge: Evaluator) -> Value:
    parts, axis = concat_arguments(node)
    filled = [part for part in parts if part.shape is None or 0 not in part.shape]
    shape = node.results[0].shape
    if shape is not None and [part.shape for part in filled] == [shape]:
        parts = filled
    return ge.run("ConcatV2", *parts, axis)


ops.declare("ConcatOffset", "=INT32 shape_type*N", "shape_type=INT32*N")(
    lambda node: node.input(1).shape
)


@ops.declare("Pack", "T*N", attrs="axis")
def _packed(node: Node) -> Shape:
    shape = node.input(0).known_shape
    axis = guards.axis(node.get_int("axis", 0), len(shape) + 1)
    return (*shape[:axis], len(node.inputs), *shape[axis:])


@ops.declare("TensorListStack", "=VARIANT =INT32", "element_dtype", "num_elements")
def _stacked(node: Node) -> Shape:
    """The steps of a recurrent layer. A negative size is unknown, and a scalar is no shape."""
    if len(node.input(1).known_shape) != 1:
        raise NotChanged("the rank of the elements is not given")
    dims = node.get_int("num_elements", -1), *node.input(1).dims
    return tuple(dim if Dim.bounds(dim)[0] >= 0 else Dim.size() for dim in dims)


@ops.declare("Unpack", "T", "T*num", "axis")
def _unpacked(node: Node) -> Shape:
    shape, axis = node.input(0).known_shape, node.get_int("axis", 0)
    if Dim.equal(shape[guards.axis(axis, len(shape))], len(node.outputs)) == 0:
        raise NotChanged("needs one output for each element of the axis")
    return shapes.reduced(shape, [axis], keep_dims=False)


@ops.declare("Split", "=INT32 T", "T*num_split")
def _equal_parts(node: Node) -> Shape:
    shape = node.input(1).known_shape
    axis = guards.axis(one(node.input(0)), len(shape))
    if Dim.equal(shape[axis] % len(node.outputs), 0) == 0:
        raise NotChanged("the axis does not divide into equal parts")
    return shapes.replaced(shape, axis, shape[axis] // len(node.outputs))


@ops.lower("Split")
def _split(node: Node, ge: Evaluator) -> list[Value]:
    axis, x = node.operands
    if len(node.outputs) == 1:
        return ge.run_all("SplitV", x, [-1], axis)
    shape = node.results[0].static_shape
    return ge.run_all("SplitV", x, [shape[one(axis)]] * len(node.outputs), axis)


@ops.declare("SplitV", "T Tlen =INT32", "T*num_split")
def _parts(node: Node) -> list[Shape | None]:
    shape, sizes = node.input(0).known_shape, node.input(1).ints
    axis = guards.axis(one(node.input(2)), len(shape))
    if len(sizes) != len(node.outputs):
        raise NotChanged("needs one size for each output")
    lengths = shapes.sizes(shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes)
    return [shapes.replaced(shape, axis, length) for length in lengths]


@ops.declare("Tile", "T Tmultiples")
def _tiled(node: Node) -> Shape:
    return shapes.tiled(node.input(0).known_shape, node.input(1).dims)


@ops.declare("Pad", "T Tpaddings")
@ops.declare("PadV2", "T Tpaddings T")
@ops.declare("MirrorPad", "T Tpaddings", attrs="mode")
def _padded(node: Node) -> Shape:
    pads = from_input(node, 1)
    if node.input(1).known_shape[1:] != (2,):
        raise NotChanged("the paddings must be pairs")
    return shapes.padded(node.input(0).known_shape, list(zip(pads[::2], pads[1::2], strict=False)))


@ops.lower("MirrorPad", "Pad", "PadV2")
def _pad(node: Node, ge: Evaluator) -> Value:
    if min(node.input(1).ints, default=0) < 0:
        raise NotChanged("TensorFlow refuses negative paddings")
    return ge.run("PadV3", *node.operands, mode=node.get_str("mode", "CONSTANT").lower())
