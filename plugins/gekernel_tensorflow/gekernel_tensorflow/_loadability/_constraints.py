"""What TensorFlow's importer demands of a node's inputs, beyond what the shape rules check.

A fit is proved only if it holds for every value of the unknown dims. So it does not matter how much
TensorFlow can infer.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from itertools import chain, combinations
from math import prod
from typing import TypeAlias

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Node, NotConstant, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow import _ops
from gekernel_tensorflow._ops import common, elementwise, joining, layers, reductions
from gekernel_tensorflow._schema._attributes import attr, integers


class Fit(IntEnum):
    """How a node fits its inputs. `min` joins demands, and `max` alternatives."""

    FAILS = 0
    REFUSED = 1
    """The importer refuses it, although it would run."""
    UNPROVED = 2
    PROVED = 3


_Check: TypeAlias = Callable[[Node], Iterable[Fit]]


def fit_of(node: Node) -> Fit:
    """The fit of a node that has the signature of a known op."""
    rule = _ops.KNOWN[node.type].rule
    check = _CHECKS.get(node.type, _elementwise if rule is common.broadcast else None)
    if check is None:
        return Fit.PROVED if rule is common.same and len(node.inputs) == 1 else Fit.UNPROVED
    fit = Fit.PROVED
    try:
        for demand in check(node):
            if (fit := min(fit, demand)) is Fit.FAILS:
                return fit
        if rule and all(value.shape is not None for value in node.operands):
            rule(node)
    except NotChanged:
        return min(fit, Fit.UNPROVED)
    return fit


def _holds(condition: int | Dim) -> Fit:
    return Fit.UNPROVED if isinstance(condition, Dim) else Fit.PROVED if condition else Fit.FAILS


def _equal(a: int | Dim, b: int | Dim) -> Fit:
    return _holds(Dim.equal(a, b))


def _less(a: int | Dim, b: int | Dim) -> Fit:
    return _holds(Dim.less(a, b))


def _alike(*listed: Shape) -> Iterator[Fit]:
    for shape in listed[1:]:
        yield _equal(len(shape), len(listed[0]))
        yield from map(_equal, shape, listed[0])


def _broadcast(first: Shape, second: Shape) -> Iterator[Fit]:
    for a, b in zip(first[::-1], second[::-1], strict=False):
        yield max(_equal(a, b), _equal(a, 1), _equal(b, 1))


def _by_rule(node: Node) -> Iterator[Fit]:
    """For an op whose shape rule declines just what TensorFlow refuses."""
    rule = _ops.KNOWN[node.type].rule
    try:
        yield _holds(rule is not None and rule(node) is not None)
    except NotChanged as refusal:
        yield Fit.UNPROVED if isinstance(refusal, NotConstant) else Fit.FAILS


def _by_rule_if_static(node: Node) -> Iterator[Fit]:
    """As `_by_rule`, for a rule that gives an unknown size the benefit of the doubt."""
    yield from _by_rule(node)
    x = node.input(node.type == "Split")
    dims = (
        *x.known_shape,
        *(dim for value in node.operands if value is not x for dim in value.dims),
    )
    yield Fit.UNPROVED if any(isinstance(dim, Dim) for dim in dims) else Fit.PROVED


def _ranks(*ranks: int | None, sizes: int | None = None) -> _Check:
    """The op demands these ranks, and that the input at `sizes` holds no negative number."""

    def check(node: Node) -> Iterator[Fit]:
        for rank, value in zip(ranks, node.operands, strict=False):
            # Kernels take a vector of one for a scalar, and the reverse.
            if rank is not None and len(value.known_shape) != rank:
                yield Fit.REFUSED if rank < 2 else Fit.FAILS
        if sizes is not None:
            yield from (_less(-1, dim) for dim in node.input(sizes).dims)

    return check


def _both(first: _Check, second: _Check) -> _Check:
    return lambda node: chain(first(node), second(node))


def _same_shapes(node: Node) -> Iterator[Fit]:
    return _alike(*(value.known_shape for value in node.operands))


def _elementwise(node: Node) -> Iterator[Fit]:
    wide = [v for v in dict.fromkeys(node.operands) if v.shape is None or set(v.shape) - {1}]
    least = Fit.FAILS if attr(node, "incompatible_shape_error", True) else Fit.UNPROVED
    for a, b in combinations(wide, 2):
        yield from (max(fit, least) for fit in _broadcast(a.known_shape, b.known_shape))


def _matmul(node: Node) -> Iterator[Fit]:
    a, b = (value.known_shape for value in node.operands)
    yield _holds(len(a) == len(b) == 2 if node.type == "MatMul" else min(len(a), len(b)) > 1)
    flip_a, flip_b = reductions.transposed_operands(node)
    yield _equal(a[-2 if flip_a else -1], b[-1 if flip_b else -2])
    yield from (_alike if node.type == "BatchMatMul" else _broadcast)(a[:-2], b[:-2])


def _channels(node: Node) -> int | Dim:
    return node.input(0).known_shape[1 if layers.channels_first(node) else -1]


def _per_channel(node: Node) -> Iterator[Fit]:
    rank, vectors = len(node.input(0).known_shape), node.operands[1:]
    layout = attr(node, "data_format", "NHWC")
    yield _holds(rank > 1 if node.type == "BiasAdd" else rank == len(layout))
    is_averaged = node.attrs.get("exponential_avg_factor", 1) != 1
    if attr(node, "is_training", True) and not is_averaged:
        del vectors[2:]  # The mean and the variance go unread.
    yield from _alike((_channels(node),), *(value.known_shape for value in vectors))


def _convolution(node: Node) -> Iterator[Fit]:
    shape, kernel = (value.known_shape for value in node.operands)
    is_depthwise = node.type == "DepthwiseConv2dNative"
    yield _holds(len(kernel) == (5 if node.type == "Conv3D" else 4) <= len(shape))
    yield _holds(len(shape) == len(kernel) or not is_depthwise)
    channels, depth = _channels(node), kernel[-2]
    yield max(Fit.REFUSED, min(_less(0, channels), _less(0, depth)))
    if is_depthwise:
        yield _equal(channels, depth)
    elif 0 not in (channels, depth):
        yield _equal(channels % depth, 0)
        yield _equal(kernel[-1] % (channels // depth), 0)
    yield from _has_room(node, kernel[:-2])


def _pooling(node: Node) -> Iterator[Fit]:
    window = integers(node, "ksize")
    yield _equal(len(node.input(0).known_shape), len(window))
    yield from _has_room(node, tuple(layers.spatial(node, window)))


def _has_room(node: Node, kernel: Shape) -> Iterator[Fit]:
    """A window that is a little too large gives an empty result, but only when the graph runs."""
    for window, size in layers.windows(node, kernel):
        if attr(node, "padding", "") != "SAME":
            yield max(Fit.REFUSED, _less(-1, window.slack(size)))
            yield _less(-2 * window.stride, window.slack(size))


def _reshape(node: Node) -> Iterator[Fit]:
    yield from _ranks(None, 1)(node)
    target = node.input(1).dims
    yield from (_holds(target.count(-1) < 2), *(_less(-2, dim) for dim in target))
    old, given = node.input(0).known_shape, tuple(dim for dim in target if dim != -1)
    if any(Dim.bounds(dim)[0] < 0 for dim in given) or (-1 in target and 0 in given):
        yield Fit.UNPROVED
    elif -1 in target:
        total, known = map(prod, shapes.cancel(old, given))
        yield _equal(total % known, 0)
    else:
        yield _equal(prod(old), prod(given))
        yield _equal(prod(given) % (prod(dim for dim in old if isinstance(dim, int)) or 1), 0)


def _concat(node: Node) -> Iterator[Fit]:
    yield from _by_rule(node)
    parts, axis = joining.concat_arguments(node)
    yield from _alike(*(shapes.replaced(v.known_shape, common.one(axis), 0) for v in parts))


def _declared(node: Node) -> Iterator[Fit]:
    if isinstance(dims := node.attrs.get("shape"), list):
        shape = node.input(0).known_shape
        yield _equal(len(shape), len(dims))
        yield from (_equal(*pair) for pair in zip(shape, dims, strict=True) if None not in pair)


_TABLE: dict[str, _Check] = {
    "Assert Const IdentityN Merge NoOp Print Rank Shape ShapeN Size": _ranks(),
    f"AddN {elementwise.GRADIENTS}": _same_shapes,
    "All Any ExpandDims Gather Max Mean Min Prod Sum": _by_rule,
    "ArgMax ArgMin": _both(_by_rule, _ranks(None, 0)),
    "AvgPool AvgPool3D MaxPool MaxPool3D": _pooling,
    "BatchMatMul BatchMatMulV2 BatchMatMulV3 MatMul": _matmul,
    "BiasAdd FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": _per_channel,
    "Concat ConcatV2": _concat,
    "Conv2D Conv3D DepthwiseConv2dNative": _convolution,
    "EnsureShape PlaceholderWithDefault": _declared,
    "Equal NotEqual": _elementwise,
    "Fill RandomStandardNormal RandomUniform TruncatedNormal": _ranks(1, 0, sizes=0),
    "GatherV2": lambda node: [Fit.UNPROVED] if attr(node, "batch_dims", 0) else _by_rule(node),
    "InvertPermutation": _ranks(1),
    "LogSoftmax Softmax": lambda node: [_less(0, len(node.input(0).known_shape))],
    "LoopCond": _ranks(0),
    "LRN": _ranks(4),
    "OneHot": _ranks(None, 0, 0, 0, sizes=1),
    "Pack": _both(_same_shapes, _by_rule),
    "Pad PadV2": _both(_by_rule, _ranks(None, 2, 0, sizes=1)),
    "Reshape": _reshape,
    "ResizeBicubic ResizeBilinear ResizeNearestNeighbor": _ranks(4, 1, sizes=1),
    "Select": lambda node: (max(fit, Fit.UNPROVED) for fit in _same_shapes(node)),
    "Slice Split StridedSlice Unpack": _by_rule_if_static,
    "Squeeze": lambda node: _by_rule_if_static(node) if integers(node, "squeeze_dims") else [],
    "Switch _SwitchN": _ranks(None, 0),
    "Tile": _both(_by_rule, _ranks(None, 1, sizes=1)),
    "Transpose": lambda node: [_equal(len(node.input(0).known_shape), len(node.input(1).ints))],
}
_CHECKS = {name: check for names, check in _TABLE.items() for name in names.split()}
