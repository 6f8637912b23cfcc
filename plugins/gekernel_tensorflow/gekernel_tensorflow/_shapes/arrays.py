"""The shapes of the ops that move elements."""

from math import prod

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Node, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._attributes import integer, integers

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def same(node: Node) -> Shape | None:
    return node.input(0).shape


def each_same(node: Node) -> list[Shape | None]:
    return [value.shape for value in node.operands]


def scalar(node: Node) -> Shape:
    return ()


def vectors(node: Node) -> list[Shape | None]:
    return [(Dim.size(),) for _ in node.outputs]


def ranks(node: Node) -> list[Shape | None]:
    return [(Dim.size() if x.shape is None else len(x.shape),) for x in node.operands]


def spelled(node: Node, position: int = 0) -> Shape:
    """The shape that an input's elements spell."""
    return shapes.sizes(node.input(position).dims)


def one(value: Value) -> int:
    """An integer that may be written as a scalar or as a vector of one."""
    ints = value.ints
    if len(ints) != 1:
        raise NotChanged(f"needs one integer, got {len(ints)}")
    return ints[0]


def reshape(node: Node) -> Shape:
    old, target = node.input(0).shape, node.input(1).dims
    if target.count(-1) > 1 or any(Dim.bounds(dim)[1] < -1 for dim in target):
        raise NotChanged("the shape may have one -1 and no other negative dim")
    given = tuple(dim for dim in target if Dim.bounds(dim)[0] >= 0)
    if old is not None and -1 in target and len(given) == len(target) - 1:
        # Beside a 0, TensorFlow resolves the -1 from the dims that are not 0.
        unshared = [dim for part in shapes.cancel(old, given) for dim in part]
        if all(map(is_filled, given)) or (all(map(is_filled, unshared)) and 0 not in given):
            rest = shapes.remaining(old, given)
            return shapes.sizes(rest if dim == -1 else dim for dim in target)
    if old is not None and -1 in target and all(isinstance(d, int) for d in (*old, *target)):
        rest = shapes.remaining(*(tuple(d for d in dims if d != 0) for dims in (old, given)))
        return tuple(rest if dim == -1 else dim for dim in target)
    return tuple(dim if Dim.bounds(dim)[0] >= 0 else Dim.size() for dim in target)


def is_filled(dim: int | Dim) -> bool:
    """Whether a dim cannot be 0."""
    return Dim.bounds(dim)[0] > 0


def squeeze(node: Node) -> Shape:
    return shapes.squeezed(node.input(0).known_shape, integers(node, "squeeze_dims") or None)


def expand_dims(node: Node) -> Shape:
    return shapes.unsqueezed(node.input(0).known_shape, [one(node.input(1))])


def transpose(node: Node) -> Shape:
    shape, order = node.input(0).known_shape, node.input(1).ints
    if sorted(order) != list(range(len(shape))):
        raise NotChanged("not a permutation")
    return tuple(shape[axis] for axis in order)


def tile(node: Node) -> Shape:
    shape, multiples = _per_axis(node, 1)
    return tuple(dim * count for dim, count in zip(shape, shapes.sizes(multiples), strict=True))


def pad(node: Node) -> Shape:
    shape, pads = _per_axis(node, 1, 2)
    pads = list(shapes.sizes(pads))
    return tuple(dim + pads[2 * axis] + pads[2 * axis + 1] for axis, dim in enumerate(shape))


def slice_(node: Node) -> Shape:
    (shape, begin), (_, size) = _per_axis(node, 1), _per_axis(node, 2)
    return shapes.sizes(
        dim - start if length == -1 else length if Dim.bounds(length)[0] >= 0 else Dim.size()
        for dim, start, length in zip(shape, begin, size, strict=True)
    )


def _per_axis(node: Node, position: int, count: int = 1) -> tuple[Shape, list[int | Dim]]:
    shape, dims = node.input(0).known_shape, node.input(position).dims
    if len(dims) != count * len(shape):
        raise NotChanged(f"input {position} does not fit the rank")
    return shape, dims


def strided_slice(node: Node) -> Shape:
    shape = node.input(0).known_shape
    begin, end, strides = node.input(1).dims, node.input(2).dims, node.input(3).ints
    open_begin, open_end, ellipsis, new_axis, shrink = (
        {i for i in range(len(strides)) if integer(node, mask) >> i & 1} for mask in MASKS
    )
    unnamed = len(shape) - len(strides) + len(ellipsis | new_axis)
    if unnamed < 0 or len(ellipsis) > 1 or not len(begin) == len(end) == len(strides):
        raise NotChanged("the slice does not fit the input")
    rest = iter(shape)
    dims: list[int | Dim] = []
    for i, stride in enumerate(strides):
        if i in ellipsis:
            dims += [next(rest) for _ in range(unnamed)]
        elif i in new_axis:
            dims.append(1)
        elif i in shrink:
            next(rest)
        else:
            start, stop = None if i in open_begin else begin[i], None if i in open_end else end[i]
            dims.append(shapes.slice_length(next(rest), start, stop, stride))
    return (*dims, *rest)


def concat_arguments(node: Node) -> tuple[list[Value], Value]:
    """The parts and the axis, which Concat takes first and ConcatV2 last."""
    if node.type == "Concat":
        return node.operands[1:], node.input(0)
    return node.operands[:-1], node.input(len(node.inputs) - 1)


def concat(node: Node) -> Shape:
    parts, axis = concat_arguments(node)
    return shapes.concat([part.known_shape for part in parts], one(axis))


def pack(node: Node) -> Shape:
    shape = node.input(0).known_shape
    axis = guards.axis(integer(node, "axis"), len(shape) + 1)
    return (*shape[:axis], len(node.inputs), *shape[axis:])


def unpack(node: Node) -> Shape:
    return shapes.reduced(node.input(0).known_shape, [integer(node, "axis")], keep_dims=False)


def split(node: Node) -> Shape:
    shape = node.input(1).known_shape
    axis = guards.axis(one(node.input(0)), len(shape))
    return (*shape[:axis], shape[axis] // len(node.outputs), *shape[axis + 1 :])


def split_v(node: Node) -> list[Shape | None]:
    shape, sizes = node.input(0).known_shape, node.input(1).ints
    axis = guards.axis(one(node.input(2)), len(shape))
    lengths = shapes.sizes(shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes)
    return [(*shape[:axis], length, *shape[axis + 1 :]) for length in lengths]


def gather(node: Node) -> Shape:
    shape, indices = node.input(0).known_shape, node.input(1).known_shape
    batch = integer(node, "batch_dims")
    axis = one(node.input(2)) if node.type == "GatherV2" else 0
    if batch and (batch < 0 or guards.axis(axis, len(shape)) < batch):
        raise NotChanged("versions of TensorFlow differ on these batch dims")
    return shapes.gather(shape, indices[batch:], axis)


def gather_nd(node: Node) -> Shape:
    indices = node.input(1).known_shape
    if not indices or not isinstance(depth := indices[-1], int):
        raise NotChanged("the length of an index is unknown")
    return (*indices[:-1], *node.input(0).known_shape[depth:])


def one_hot(node: Node) -> Shape:
    shape = node.input(0).known_shape
    axis = guards.axis(integer(node, "axis", -1), len(shape) + 1)
    return (*shape[:axis], *shapes.sizes(node.input(1).dims), *shape[axis:])


def range_(node: Node) -> Shape:
    start, limit, delta = (node.input(position) for position in range(3))
    if any(value.constant is None and value.elements is None for value in node.operands):
        return (Dim.size(),)
    if start.dtype is None or start.dtype.kind != "i" or delta.constant is None:
        return (Dim.size(),)
    if prod([len(start.dims), len(limit.dims)]) != 1:
        raise NotChanged("start and limit must be scalars")
    return (shapes.range_length(start.dims[0], limit.dims[0], one(delta)),)


def segments(node: Node) -> Shape:
    inner = node.input(0).known_shape[len(node.input(1).known_shape) :]
    return (*shapes.sizes(node.input(2).dims), *inner)


def merge(node: Node) -> list[Shape | None]:
    """What all inputs agree on. In a loop, one of them has no shape yet."""
    known = [value.shape for value in node.operands if value.shape is not None]
    if len(known) < len(node.inputs) or len(set(map(len, known))) != 1:
        return [None, ()]
    columns = zip(*known, strict=True)
    return [tuple(dims[0] if len(set(dims)) == 1 else Dim.size() for dims in columns), ()]
