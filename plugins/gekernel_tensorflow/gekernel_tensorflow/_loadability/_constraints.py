"""What TensorFlow's importer demands of a node's inputs. The shape rules take that for granted."""

from collections.abc import Callable, Iterable
from math import prod

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow import _ops
from gekernel_tensorflow._ops import (
    common,
    elementwise,
    indexing,
    joining,
    layers,
    reductions,
    views,
)
from gekernel_tensorflow._schema._attributes import flag, integer, integers, text
from gekernel_tensorflow._schema._tensors import dims_of

CALLS = "Case If PartitionedCall StatefulPartitionedCall StatelessCase StatelessIf".split()  # noqa: SIM905
"""The importer does not enter their functions, and takes their results' shapes from attrs."""

_UNCONSTRAINED = {
    *CALLS,
    *elementwise.UNARY.split(),
    *"""Assert Cast CheckNumerics Const Enter Exit Identity IdentityN IsFinite IsInf IsNan LeakyRelu
    LogicalNot Merge NextIteration NoOp OnesLike PreventGradient Print Rank Shape ShapeN Size
    Snapshot StopGradient StringFormat ZerosLike""".split(),  # noqa: SIM905
}


def takes_any_shape(node: Node) -> bool:
    """Whether the node imports whatever TensorFlow knows of its inputs."""
    is_switch = node.type == "Switch" and len(node.inputs) == 2
    return node.type in _UNCONSTRAINED or (is_switch and node.input(1).shape == ())


def fits(node: Node) -> bool | None:
    """Whether a known op accepts its inputs, as far as they are known. `None` if that is unsure."""
    rule = _ops.KNOWN[node.type].rule
    check = _CHECKS.get(node.type, _broadcast if rule is common.broadcast else None)
    try:
        verdict = check(node) if check else None
        if verdict and rule and all(value.shape is not None for value in node.operands):
            rule(node)
    except NotChanged:
        return None
    return verdict


def _agree(*dims: int | Dim | None) -> bool:
    return len({dim for dim in dims if isinstance(dim, int)}) < 2


def _alike(listed: Iterable[Shape | None]) -> bool:
    known = [shape for shape in listed if shape is not None]
    return _agree(*map(len, known)) and all(_agree(*dims) for dims in zip(*known, strict=True))


def _succeeds(rule: Callable[..., object], *arguments: object) -> bool:
    """For a rule that declines only what TensorFlow refuses too."""
    try:
        rule(*arguments)
    except NotConstant:
        raise
    except NotChanged:
        return False
    return True


def _same_shapes(node: Node) -> bool:
    return _alike(value.shape for value in node.operands)


def _broadcast(node: Node) -> bool:
    return _succeeds(shapes.broadcast, *(value.shape or () for value in node.operands))


def _matmul(node: Node) -> bool:
    a, b = (
        (Dim.size(), Dim.size()) if value.shape is None else value.shape for value in node.operands
    )
    if min(len(a), len(b)) < 2 or (node.type == "MatMul" and len(a) + len(b) > 4):
        return False
    flip_a, flip_b = reductions.transposed_operands(node)
    inner = _agree(a[-2 if flip_a else -1], b[-1 if flip_b else -2])
    if node.type == "BatchMatMul":
        return inner and _alike(v.shape and v.shape[:-2] for v in node.operands)
    return inner and _succeeds(shapes.broadcast, a[:-2], b[:-2])


def _channels(node: Node) -> int | Dim:
    shape = node.input(0).known_shape
    if len(shape) < 2 or "VECT" in text(node, "data_format"):
        raise NotChanged("the channels are not one dim")
    return shape[1 if text(node, "data_format").startswith("NC") else -1]


def _per_channel(node: Node) -> bool:
    if len(node.input(0).known_shape) < 2:
        return False
    return _alike([(_channels(node),), *(value.shape for value in node.operands[1:])])


def _batch_norm(node: Node) -> bool | None:
    if len(node.input(0).known_shape) != len(text(node, "data_format", "NHWC")):
        return False
    # In training, the mean and the variance may go unread.
    read = node.operands[1:3] if flag(node, "is_training", True) else node.operands[1:]
    if not _alike([(_channels(node),), *(value.shape for value in read)]):
        return False
    is_averaged = node.attrs.get("exponential_avg_factor", 1) != 1
    return not is_averaged or _per_channel(node) or None


def _convolution(node: Node) -> bool | None:
    shape, kernel = (value.known_shape for value in node.operands)
    if len(kernel) != (5 if node.type == "Conv3D" else 4) or len(shape) < len(kernel):
        return False
    channels, depth, filters = _channels(node), kernel[-2], kernel[-1]
    if len(shape) > len(kernel):
        return False if node.type == "DepthwiseConv2dNative" else None
    if 0 in (channels, depth):
        return False
    if isinstance(channels, int) and isinstance(depth, int) and channels != depth:
        if node.type == "DepthwiseConv2dNative" or channels % depth:
            return False
        if isinstance(filters, int) and filters % (channels // depth):
            return False
    return _has_room(node, kernel[:-2])


def _pooling(node: Node) -> bool:
    window = integers(node, "ksize")
    _channels(node)
    is_ranked = len(node.input(0).known_shape) == len(window)
    return is_ranked and _has_room(node, tuple(layers.spatial(node, window)))


def _has_room(node: Node, window: Shape) -> bool:
    """Whether the window fits into the padded input at least once."""
    counts = layers.window_counts(node, window)
    return text(node, "padding") == "SAME" or all(Dim.bounds(count)[1] > 0 for count in counts)


def _takes_images(node: Node) -> bool:
    return len(node.input(0).known_shape) == 4


def _reshape(node: Node) -> bool | None:
    old, target = node.input(0).shape, node.input(1).dims
    if len(node.input(1).known_shape) != 1:
        return None
    if old is None:
        return target.count(-1) < 2 and all(Dim.bounds(dim)[1] >= -1 for dim in target)
    have = prod(dim for dim in old if isinstance(dim, int))
    want = prod(dim for dim in target if isinstance(dim, int) and dim != -1)
    is_open = any(isinstance(dim, Dim) or dim == -1 for dim in target)
    if any(isinstance(dim, Dim) for dim in old):
        return is_open or (want % have == 0 if have else want == 0)
    if not is_open:
        return have == want
    if have and want:
        return have % want == 0
    return True if want else None


def _concat(node: Node) -> bool:
    parts, axis = joining.concat_arguments(node)
    known = [part.shape for part in parts if part.shape is not None]
    return not known or _succeeds(shapes.concat, known, common.one(axis))


def _pack(node: Node) -> bool:
    return _same_shapes(node) and _succeeds(joining.packed, node)


def _axis_of(value: Value, axis: int, check: Callable[[int], bool] = lambda size: True) -> bool:
    """Whether the value has this axis, and its size, if known, passes the check."""
    shape = value.known_shape
    if not -len(shape) <= axis < len(shape):
        return False
    return not isinstance(size := shape[axis], int) or check(size)


def _unpack(node: Node) -> bool:
    return _axis_of(node.input(0), integer(node, "axis"), lambda size: size == len(node.outputs))


def _split(node: Node) -> bool:
    count = len(node.outputs)
    return _axis_of(node.input(1), common.one(node.input(0)), lambda size: size % count == 0)


def _along_axis(node: Node) -> bool | None:
    """For an op whose last input is an axis of its first."""
    axis = node.operands[-1]
    return _axis_of(node.input(0), common.one(axis)) if axis.shape == () else None


def _per_axis(node: Node) -> bool | None:
    """For an op whose second input has an entry for each axis of its first."""
    rank, given = len(node.input(0).known_shape), node.input(1).static_shape
    return given[0] == rank if given else None


def _slice(node: Node) -> bool:
    shape, begin, size = node.input(0).known_shape, node.input(1).dims, node.input(2).dims
    return len(shape) == len(begin) == len(size) and all(
        Dim.bounds(start)[1] >= 0 and Dim.bounds(dim - start - Dim.maximum(length, 0))[1] >= 0
        for dim, start, length in zip(shape, begin, size, strict=True)
    )


def _squeeze(node: Node) -> bool:
    return not node.attrs.get("squeeze_dims") or _succeeds(views.squeezed, node)


def _strided_slice(node: Node) -> bool | None:
    """An index that drops its axis must be in range. Slices are clipped."""
    shape, begin, strides = node.input(0).known_shape, node.input(1).dims, node.input(3).ints
    ellipsis, new_axis, shrink = (integer(node, mask) for mask in indexing.MASKS[2:])
    named = [at for at in range(len(begin)) if not (ellipsis | new_axis) >> at & 1]
    if len(named) > len(shape):
        return False
    for axis, at in enumerate(named):
        dim = shape[axis - len(named) if ellipsis and 1 << at > ellipsis else axis]
        if shrink >> at & 1 and isinstance(dim, int) and isinstance(index := begin[at], int):
            if integer(node, "begin_mask") >> at & 1 or min(strides, default=1) < 1:
                return None
            if not -dim <= index < dim:
                return False
    return True


def _range(node: Node) -> bool | None:
    (start, limit, delta), are_scalars = node.operands, _ranks(0, 0, 0)(node)
    return (
        are_scalars and Dim.bounds((limit.dims[0] - start.dims[0]) * delta.ints[0])[1] >= 0
    ) or None


def _declared(node: Node) -> bool:
    dims = dims_of(node.source.attr["shape"].shape) if "shape" in node.source.attr else None
    declared = None if dims is None else tuple(Dim.size() if d is None else d for d in dims)
    return _alike([node.input(0).shape, declared])


def _ranks(*ranks: int | None) -> Callable[[Node], bool | None]:
    """The op demands these ranks, and nothing else that its shape rule does not."""

    def check(node: Node) -> bool | None:
        found = [len(value.known_shape) for value in node.operands]
        return all(map(_agree, ranks, found)) or None

    return check


def _each(
    names: str, check: Callable[[Node], bool | None]
) -> dict[str, Callable[[Node], bool | None]]:
    return dict.fromkeys(names.split(), check)


_CHECKS = {
    **_each(f"AddN {elementwise.GRADIENTS}", _same_shapes),
    **_each("Equal NotEqual", lambda node: _broadcast(node) or None),
    **_each("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3", _matmul),
    **_each("Conv2D Conv3D DepthwiseConv2dNative", _convolution),
    **_each("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", _batch_norm),
    **_each("AvgPool AvgPool3D MaxPool MaxPool3D", _pooling),
    **_each("LRN ResizeBilinear ResizeBicubic ResizeNearestNeighbor", _takes_images),
    **_each("Softmax LogSoftmax", lambda node: node.input(0).shape != ()),
    **_each("Sum Prod Mean Max Min All Any", lambda node: _succeeds(reductions.reduced, node)),
    **_each("ArgMax ArgMin GatherV2", _along_axis),
    **_each("Concat ConcatV2", _concat),
    **_each("Pad PadV2 Tile Transpose", _per_axis),
    **_each("RandomUniform RandomStandardNormal TruncatedNormal", _ranks(1)),
    **_each("EnsureShape PlaceholderWithDefault", _declared),
    "BiasAdd": _per_channel,
    "ExpandDims": lambda node: _succeeds(views.expanded, node),
    "Fill": _ranks(1, 0),
    "Gather": lambda node: _axis_of(node.input(0), 0),
    "LoopCond": _ranks(0),
    "OneHot": _ranks(None, 0, 0, 0),
    "Pack": _pack,
    "Range": _range,
    "Reshape": _reshape,
    "Select": lambda node: _same_shapes(node) or None,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "StridedSlice": _strided_slice,
    "Unpack": _unpack,
}
