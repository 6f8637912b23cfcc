"""What TensorFlow's importer demands of a node's inputs, beyond what the shape rules check.

A fit is proved only if it holds for every value of the unknown dims. So it does not matter how much
TensorFlow can infer.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import cache
from itertools import chain, combinations
from math import prod
from typing import TypeAlias

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Node, NotConstant, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow import _ops
from gekernel_tensorflow._ops import common, elementwise, joining, layers, reductions


class Fit(IntEnum):
    """How a node fits its inputs. `min` joins demands, and `max` alternatives."""

    FAILS = 0
    REFUSED = 1
    """The importer refuses it, although it would run."""
    UNPROVED = 2
    PROVED = 3


_Demand: TypeAlias = Callable[[Node], Iterable[Fit]]


def fit_of(node: Node) -> Fit:
    """The fit of a node that has the signature of a known op."""
    rule, demands = _ops.KNOWN[node.type].rule, _demands(node.type)
    if not demands:
        return Fit.PROVED if rule is common.same and len(node.inputs) == 1 else Fit.UNPROVED
    fit = Fit.PROVED
    try:
        for each in chain.from_iterable(demand(node) for demand in demands):
            if (fit := min(fit, each)) is Fit.FAILS:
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
    """The op's shape rule declines only what cannot run."""
    rule = _ops.KNOWN[node.type].rule
    try:
        yield _holds(rule is not None and rule(node) is not None)
    except NotChanged as refusal:
        yield Fit.UNPROVED if isinstance(refusal, NotConstant) else Fit.FAILS


def _static(node: Node) -> Iterator[Fit]:
    """For a shape rule that gives an unknown size the benefit of the doubt."""
    x = node.input(node.type == "Split")
    dims = chain(x.known_shape, *(value.dims for value in node.operands if value is not x))
    yield Fit.UNPROVED if Dim in map(type, dims) else Fit.PROVED


def _ranks(*ranks: int | None, sizes: int | None = None) -> _Demand:
    """The op demands these ranks, and that the input at `sizes` holds no negative number."""

    def demand(node: Node) -> Iterator[Fit]:
        for rank, value in zip(ranks, node.operands, strict=False):
            # Kernels take a vector of one for a scalar, and the reverse.
            if rank is not None and len(value.known_shape) != rank:
                yield Fit.REFUSED if rank < 2 else Fit.FAILS
        if sizes is not None:
            yield from (_less(-1, dim) for dim in node.input(sizes).dims)

    return demand


def _same_shapes(node: Node) -> Iterator[Fit]:
    return _alike(*(value.known_shape for value in node.operands))


def _elementwise(node: Node) -> Iterator[Fit]:
    wide = [v for v in dict.fromkeys(node.operands) if v.shape is None or set(v.shape) - {1}]
    least = Fit.FAILS if node.get_bool("incompatible_shape_error", True) else Fit.UNPROVED
    for a, b in combinations(wide, 2):
        yield from (max(fit, least) for fit in _broadcast(a.known_shape, b.known_shape))


def _matmul(node: Node) -> Iterator[Fit]:
    a, b = (value.known_shape for value in node.operands)
    yield _holds(len(a) == len(b) == 2 if node.type == "MatMul" else min(len(a), len(b)) > 1)
    flip_a, flip_b = reductions.transposed_operands(node)
    yield _equal(a[-2 if flip_a else -1], b[-1 if flip_b else -2])
    yield from (_alike if node.type == "BatchMatMul" else _broadcast)(a[:-2], b[:-2])


def _per_channel(node: Node) -> Iterator[Fit]:
    rank, vectors = len(node.input(0).known_shape), node.operands[1:]
    layout = node.get_str("data_format", "NHWC")
    yield _holds(rank > 1 if node.type == "BiasAdd" else rank == len(layout))
    is_averaged = node.attrs.get("exponential_avg_factor", 1) != 1
    if node.get_bool("is_training", True) and not is_averaged:
        del vectors[2:]  # The mean and the variance go unread.
    yield from _alike((layers.channels(node),), *(value.known_shape for value in vectors))


def _convolution(node: Node) -> Iterator[Fit]:
    shape, kernel = (value.known_shape for value in node.operands)
    is_depthwise = node.type == "DepthwiseConv2dNative"
    yield _holds(len(kernel) == (5 if node.type == "Conv3D" else 4) <= len(shape))
    yield _holds(len(shape) == len(kernel) or not is_depthwise)
    channels, depth = layers.channels(node), kernel[-2]
    yield max(Fit.REFUSED, min(_less(0, channels), _less(0, depth)))
    if is_depthwise:
        yield _equal(channels, depth)
    elif 0 not in (channels, depth):
        yield _equal(channels % depth, 0)
        yield _equal(kernel[-1] % (channels // depth), 0)
    yield from _has_room(node, kernel[:-2])


def _pooling(node: Node) -> Iterator[Fit]:
    yield _equal(len(node.input(0).known_shape), len(node.get_ints("ksize")))
    yield from _has_room(node, layers.spatial(node, "ksize"))


def _has_room(node: Node, kernel: Shape) -> Iterator[Fit]:
    """A window that is a little too large gives an empty result, but only when the graph runs."""
    for window, size in layers.windows(node, kernel):
        if node.get_str("padding", "") != "SAME":
            yield max(Fit.REFUSED, _less(-1, window.slack(size)))
            yield _less(-2 * window.stride, window.slack(size))


def _reshape(node: Node) -> Iterator[Fit]:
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
    parts, axis = joining.concat_arguments(node)
    yield max(Fit.REFUSED, _equal(len(axis.known_shape), 0))
    yield from _alike(*(shapes.replaced(v.known_shape, common.one(axis), 0) for v in parts))


def _declared(node: Node) -> Iterator[Fit]:
    if isinstance(dims := node.attrs.get("shape"), list):
        shape = node.input(0).known_shape
        yield _equal(len(shape), len(dims))
        yield from (_equal(*pair) for pair in zip(shape, dims, strict=True) if None not in pair)


# An op must meet the demand of each row that names it.
_TABLE: dict[str, _Demand] = {
    "Assert Const IdentityN Merge NoOp Print Rank Shape ShapeN Size": lambda node: [],
    "All Any ArgMax ArgMin Concat ConcatV2 ExpandDims Gather Max Mean Min Prod Sum": _by_rule,
    "Einsum MirrorPad Pack Pad PadV2 Slice Split SplitV StridedSlice Tile Unpack": _by_rule,
    "Einsum MirrorPad SplitV": lambda node: [Fit.UNPROVED],
    "All Any Max Mean Min Prod Sum": lambda node: [_less(len(node.input(1).known_shape), 2)],
    f"AddN Pack {elementwise.GRADIENTS}": _same_shapes,
    "ArgMax ArgMin Switch _SwitchN": _ranks(None, 0),
    "AvgPool AvgPool3D MaxPool MaxPool3D": _pooling,
    "BatchMatMul BatchMatMulV2 BatchMatMulV3 MatMul": _matmul,
    "BiasAdd FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": _per_channel,
    "Concat ConcatV2": _concat,
    "Conv2D Conv3D DepthwiseConv2dNative": _convolution,
    "EnsureShape PlaceholderWithDefault": _declared,
    "Equal NotEqual": _elementwise,
    "Fill RandomStandardNormal RandomUniform TruncatedNormal": _ranks(1, 0, sizes=0),
    "Gather GatherV2": _ranks(None, None, 0),
    "GatherV2": lambda node: [Fit.UNPROVED] if node.get_int("batch_dims", 0) else _by_rule(node),
    "InvertPermutation": _ranks(1),
    "LogSoftmax Softmax": lambda node: [_less(0, len(node.input(0).known_shape))],
    "LoopCond": _ranks(0),
    "LRN": _ranks(4),
    "OneHot": _ranks(None, 0, 0, 0, sizes=1),
    "Pad PadV2": _ranks(None, 2, 0, sizes=1),
    "Reshape Slice StridedSlice Transpose": _ranks(None, 1, 1, 1),
    "Reshape": _reshape,
    "ResizeBicubic ResizeBilinear ResizeNearestNeighbor": _ranks(4, 1, sizes=1),
    "Select": lambda node: (max(fit, Fit.UNPROVED) for fit in _same_shapes(node)),
    "Slice Split StridedSlice Unpack": _static,
    "Squeeze": lambda n: chain(_by_rule(n), _static(n)) if n.get_ints("squeeze_dims", ()) else [],
    "Tile": _ranks(None, 1, sizes=1),
    "Transpose": lambda node: [_equal(len(node.input(0).known_shape), len(node.input(1).ints))],
}


@cache
def _demands(op: str) -> list[_Demand]:
    listed = [demand for names, demand in _TABLE.items() if op in names.split()]
    return [_elementwise] if _ops.KNOWN[op].rule is common.broadcast else listed
