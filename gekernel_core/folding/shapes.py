"""Shape rules that formats have in common, over dims that may be symbols.

Each gives the result's shape on the premise that the op runs, and raises `NotChanged` if it cannot.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import islice, zip_longest
from math import prod
from typing import Any, NamedTuple

from gekernel_core import guards
from gekernel_core._errors import NotChanged
from gekernel_core._types.dims import Dim
from gekernel_core.folding._ir.graph import Shape

__all__ = [
    "Shape",
    "Window",
    "broadcast",
    "cancel",
    "concat",
    "depth_to_space",
    "einsum",
    "gather",
    "lenient_concat",
    "matmul",
    "padded",
    "range_length",
    "reduced",
    "remaining",
    "replaced",
    "sizes",
    "slice_length",
    "space_to_depth",
    "squeezed",
    "tiled",
    "transposed",
    "unknown",
    "unsqueezed",
    "windowed",
    "windows",
]

_BEYOND_ANY_SIZE = 2**62


def sizes(dims: Iterable[int | Dim]) -> Shape:
    """The shape that these elements spell."""
    shape = tuple(dims)
    if all(Dim.bounds(dim)[0] >= 0 for dim in shape):
        return shape
    if any(Dim.bounds(dim)[1] < 0 for dim in shape):
        raise NotChanged("a dim is negative")
    return tuple(Dim.maximum(dim, 0) for dim in shape)


def broadcast(*shapes: Shape) -> Shape:
    """The shape that all of these broadcast to."""
    if len(set(shapes)) == 1:
        return shapes[0]
    dims = []
    for column in zip_longest(*map(reversed, shapes), fillvalue=1):
        if len({dim for dim in column if isinstance(dim, int)} - {1}) > 1:
            raise NotChanged("the shapes do not broadcast")
        dims.append(reduce(Dim.broadcast, column))
    return tuple(reversed(dims))


def concat(shapes: Sequence[Shape], axis: int) -> Shape:
    """The shape of these joined along an axis."""
    return _joined(shapes, axis, _common)


def lenient_concat(shapes: Sequence[Shape], axis: int) -> Shape:
    """As `concat`, where the other dims of an empty part may be anything, as exporters expect.

    They come from the first part that is not empty or, failing that, from the first.
    """
    return _joined(shapes, axis, partial(_of_filled_part, shapes))


def _joined(shapes: Sequence[Shape], axis: int, other_dim: Callable[[Shape], int | Dim]) -> Shape:
    if len(set(map(len, shapes))) != 1:
        raise NotChanged("the ranks differ")
    axis = guards.axis(axis, len(shapes[0]))
    return tuple(
        sum(column) if position == axis else other_dim(column)
        for position, column in enumerate(zip(*shapes, strict=True))
    )


def _of_filled_part(parts: Sequence[Shape], column: Shape) -> int | Dim:
    if len(set(column)) == 1:
        return column[0]
    may_be_zero = [{dim for dim in part if Dim.bounds(dim)[0] < 1} for part in parts]
    filled = [dim for dim, zeros in zip(column, may_be_zero, strict=True) if not zeros]
    if filled:
        return next((dim for dim in filled if isinstance(dim, int)), filled[0])
    is_empty_only_with_the_rest = all(may_be_zero[0] <= zeros for zeros in may_be_zero)
    return column[0] if is_empty_only_with_the_rest else Dim.usually(column[-1], unless_empty=True)


def _common(dims: Sequence[int | Dim]) -> int | Dim:
    static = {dim for dim in dims if isinstance(dim, int)}
    if len(static) > 1:
        raise NotChanged("dims that must agree differ")
    return static.pop() if static else dims[0]


def gather(shape: Shape, indices: Shape, axis: int) -> Shape:
    """The shape of a tensor taken at `indices` along an axis."""
    axis = guards.axis(axis, len(shape))
    return (*shape[:axis], *indices, *shape[axis + 1 :])


def matmul(a: Shape, b: Shape) -> Shape:
    """The shape of `numpy.matmul`."""
    if not a or not b:
        raise NotChanged("an operand is a scalar")
    if Dim.equal(a[-1], b[-2 if len(b) > 1 else 0]) == 0:
        raise NotChanged("the inner dims differ")
    return (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def einsum(equation: str, operands: Sequence[Shape]) -> Shape:
    """The shape of `numpy.einsum`, in which a size of 1 broadcasts."""
    given, arrow, result = equation.replace(" ", "").replace("...", ".").partition("->")
    terms = given.split(",")
    if len(terms) != len(operands):
        raise NotChanged("the equation does not fit the number of inputs")
    spans: dict[str, Shape] = {}
    for term, shape in zip(terms, operands, strict=True):
        width = len(shape) - len(term) + 1
        if term.count(".") > 1 or (width < 0 if "." in term else width != 1):
            raise NotChanged("the equation does not fit the rank of an input")
        rest = iter(shape)
        for label in term:
            span = tuple(islice(rest, width if label == "." else 1))
            spans[label] = broadcast(spans.get(label, span), span)
    if not arrow:
        once = sorted(label for label in spans if label != "." and given.count(label) == 1)
        if not (text := "".join(once)).islower() and not text.isupper() and once:
            raise NotChanged("runtimes disagree on the order of small and capital letters")
        result = "." + text
    if set(result) - {".", *spans} or (spans.get(".") and "." not in result):
        raise NotChanged("the result's labels do not fit those of the inputs")
    return tuple(dim for label in result for dim in spans.get(label, ()))


def reduced(shape: Shape, axes: Iterable[int], keep_dims: bool) -> Shape:
    """The shape after reducing over `axes`."""
    chosen = {guards.axis(axis, len(shape)) for axis in axes}
    return tuple(
        1 if i in chosen else d for i, d in enumerate(shape) if keep_dims or i not in chosen
    )


def squeezed(shape: Shape, axes: Sequence[int] | None) -> Shape:
    """The shape without the dims at `axes`, or without all dims of 1."""
    if axes is None:
        if any(isinstance(Dim.equal(dim, 1), Dim) for dim in shape):
            raise NotChanged("the rank depends on a size")
        return tuple(dim for dim in shape if dim != 1)
    if any(Dim.equal(shape[guards.axis(axis, len(shape))], 1) == 0 for axis in axes):
        raise NotChanged("a squeezed dim is not 1")
    return reduced(shape, axes, keep_dims=False)


def unsqueezed(shape: Shape, axes: Sequence[int]) -> Shape:
    """The shape with dims of 1 at these positions of the result."""
    rank = len(shape) + len(axes)
    new, old = guards.axes(axes, rank), iter(shape)
    return tuple(1 if position in new else next(old) for position in range(rank))


def transposed(shape: Shape, order: Sequence[int]) -> Shape:
    """The shape with its axes in this order."""
    if sorted(order) != list(range(len(shape))):
        raise NotChanged(f"{list(order)} is not a permutation of {len(shape)} axes")
    return tuple([shape[axis] for axis in order])


def tiled(shape: Shape, repeats: Sequence[int | Dim]) -> Shape:
    """The shape after repeating each axis so many times."""
    if len(shape) != len(repeats):
        raise NotChanged("needs one count for each axis")
    return tuple(dim * count for dim, count in zip(shape, sizes(repeats), strict=True))


def padded(shape: Shape, pads: Sequence[tuple[int | Dim, int | Dim]]) -> Shape:
    """The shape after adding so much before and after each axis."""
    if len(shape) != len(pads):
        raise NotChanged("needs two pads for each axis")
    return sizes(dim + before + after for dim, (before, after) in zip(shape, pads, strict=True))


def depth_to_space(shape: Shape, block: int) -> Shape:
    """The shape of NCHW images after their channels are spread over square blocks."""
    batch, channels, height, width = _images(shape, block)
    return batch, channels // block**2, height * block, width * block


def space_to_depth(shape: Shape, block: int) -> Shape:
    """The shape of NCHW images after square blocks are moved into their channels."""
    batch, channels, height, width = _images(shape, block)
    return batch, channels * block**2, height // block, width // block


def _images(shape: Shape, block: int) -> Shape:
    if len(shape) != 4 or block < 1:
        raise NotChanged("needs an input of rank 4, and a positive block size")
    return shape


def replaced(shape: Shape, axis: int, dim: int | Dim) -> Shape:
    """The shape with another dim at one axis."""
    axis = guards.axis(axis, len(shape))
    return (*shape[:axis], dim, *shape[axis + 1 :])


def unknown(rank: int) -> Shape:
    """A shape of which only the rank is known."""
    return tuple([Dim.size() for _ in range(rank)])


class Window(NamedTuple):
    """How the kernel of a convolution or a pooling moves along one axis."""

    kernel: int | Dim
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def extent(self) -> int | Dim:
        """How many elements of the input one window spans."""
        return self.dilation * (self.kernel - 1) + 1

    def slack(self, size: int | Dim) -> int | Dim:
        """How far the window can move over an axis of this size. Negative if it does not fit."""
        return self.before + size + self.after - self.extent

    def positions(self, size: int | Dim) -> int | Dim:
        """In how many places the window fits."""
        return self.slack(size) // self.stride + 1

    def positions_if_same(self, size: int | Dim) -> int | Dim:
        """The number of places under SAME padding, which starts a window at every stride."""
        return (size + self.stride - 1) // self.stride

    def spread(self, size: int | Dim) -> int | Dim:
        """The size that a transposed convolution makes of this one."""
        return (size - 1) * self.stride + self.extent - self.before - self.after


def windows(kernel: Shape, attrs: Mapping[str, Any]) -> list[Window | None]:
    """A window for each spatial axis, or `None` where it is not known or makes no sense.

    Args:
        kernel: The kernel's size along each spatial axis.
        attrs: `strides`, `dilations`, `pads` (all starts, then all ends) and `auto_pad` (NOTSET,
            VALID, or a name that begins with SAME). Each may be left out.
    """
    rank = len(kernel)
    pads = attrs.get("pads", [0] * 2 * rank)
    strides, dilations = (attrs.get(name, [1] * rank) for name in ("strides", "dilations"))
    columns = [kernel, strides, dilations, pads[:rank], pads[rank:]]
    if any(len(column) != rank for column in columns):
        raise NotChanged("the strides, dilations or pads do not fit the kernel")
    if any(pads) and attrs.get("auto_pad", "NOTSET") != "NOTSET":
        return [None] * rank
    return [
        Window(*row) if isinstance(row[0], int) and min(row[:3]) > 0 <= min(row[3:]) else None
        for row in zip(*columns, strict=True)
    ]


def windowed(spatial: Shape, kernel: Shape, attrs: Mapping[str, Any]) -> Shape:
    """The spatial dims after a convolution or a pooling. One that runtimes round apart is unknown.

    `kernel` and `attrs` are as for `windows`, and `attrs` may also have `ceil_mode`.
    """
    if len(spatial) != len(kernel):
        raise NotChanged("the kernel does not fit the rank of the input")
    pairs = zip(spatial, windows(kernel, attrs), strict=True)
    dims = [window and _positions(size, window, attrs) for size, window in pairs]
    return tuple(Dim.size() if dim is None else Dim.maximum(dim, 0) for dim in dims)


def _positions(size: int | Dim, window: Window, attrs: Mapping[str, Any]) -> int | Dim | None:
    auto_pad, ceil_mode = attrs.get("auto_pad", "NOTSET"), attrs.get("ceil_mode", 0)
    stride, slack = window.stride, window.slack(size)
    if auto_pad.startswith("SAME"):
        return None if window.dilation > 1 or ceil_mode else window.positions_if_same(size)
    steps = (slack + stride - 1) // stride if ceil_mode else slack // stride
    # Some drop a last window that starts beyond the input, and some ignore ceil_mode with VALID.
    starts_inside = Dim.less(window.extent, window.after + stride) == 0 or (
        Dim.less(steps * stride, window.before + size) == 1
    )
    is_plain = ceil_mode == 1 and (auto_pad == "NOTSET" or slack % stride == 0)
    if ceil_mode and not (starts_inside and is_plain):
        return None
    if stride > 1 and Dim.bounds(slack)[0] < 0:
        # Where not even one window fits, some round the quotient down and some towards zero.
        return None if isinstance(slack, int) else Dim.usually(steps + 1)
    return steps + 1


def cancel(first: Shape, second: Shape) -> tuple[Shape, Shape]:
    """Both shapes without the dims that they have in common."""
    left, right = list(first), []
    for dim in second:
        if dim in left:
            left.remove(dim)
        else:
            right.append(dim)
    return tuple(left), tuple(right)


def remaining(shape: Shape, others: Shape) -> int | Dim:
    """The dim that a reshape's -1 stands for, provided that none of the `others` is 0."""
    total, known = map(prod, cancel(shape, others))
    if 0 in others or (isinstance(total, int) and isinstance(known, int) and total % known):
        raise NotChanged("the element count does not divide")
    return total // known


def range_length(start: int | Dim, limit: int | Dim, step: int) -> int | Dim:
    """The length of `range(start, limit, step)`."""
    if step == 0:
        raise NotChanged("the step is 0")
    span = limit - start if step > 0 else start - limit
    return Dim.maximum((span + abs(step) - 1) // abs(step), 0)


def slice_length(
    size: int | Dim, start: int | Dim | None, stop: int | Dim | None, step: int
) -> int | Dim:
    """The length of `x[start:stop:step]` for an `x` of this size."""
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def position(index: int | Dim | None, default: int | Dim) -> int | Dim:
        if index is None:
            return default
        if isinstance(index, int) and abs(index) >= _BEYOND_ANY_SIZE:
            return high if index > 0 else low
        from_end, from_start = Dim.maximum(index + size, low), Dim.minimum(index, high)
        return Dim.select(Dim.less(index, 0), from_end, from_start)

    first, last = (low, high) if step > 0 else (high, low)
    return range_length(position(start, first), position(stop, last), step)
