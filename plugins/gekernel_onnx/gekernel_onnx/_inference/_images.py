"""Rules for convolutions, poolings and resizing. A dim that runtimes round apart stays unknown."""

from collections.abc import Callable
from math import floor, isfinite
from typing import NamedTuple

import numpy as np

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Node, NotConstant, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._dtypes import INT64

# A scale such as 2 or 0.75 multiplies a size exactly, even in float32.
_SHORTEST_INEXACT_NUMERATOR = 64


class _Window(NamedTuple):
    """How a kernel moves along one spatial axis."""

    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    extra: int
    """A transposed convolution's `output_padding`."""

    @property
    def extent(self) -> int:
        return self.dilation * (self.kernel - 1) + 1


def _windows(node: Node, kernel: Shape) -> list[_Window | None]:
    """A window for each spatial axis, or `None` where it is not known or makes no sense."""
    rank = len(kernel)
    pads = node.attrs.get("pads", [0] * 2 * rank)
    columns = [
        kernel,
        node.attrs.get("strides", [1] * rank),
        node.attrs.get("dilations", [1] * rank),
        pads[:rank],
        pads[rank:],
        node.attrs.get("output_padding", [0] * rank),
    ]
    if any(len(column) != rank for column in columns) or len(node.input(0).known_shape) != rank + 2:
        raise NotChanged
    if any(pads) and node.attrs.get("auto_pad", "NOTSET") != "NOTSET":
        return [None] * rank
    return [
        _Window(*row) if isinstance(row[0], int) and min(row[:3]) > 0 <= min(row[3:]) else None
        for row in zip(*columns, strict=True)
    ]


def _positions(node: Node, size: int | Dim, window: _Window) -> int | Dim | None:
    """In how many places the window fits, or `None` if runtimes differ on that."""
    auto_pad, ceil_mode = node.attrs.get("auto_pad", "NOTSET"), node.attrs.get("ceil_mode", 0)
    stride = window.stride
    if auto_pad.startswith("SAME"):
        return None if window.dilation > 1 or ceil_mode else (size + stride - 1) // stride
    room = window.before + size + window.after - window.extent
    if stride > 1 and Dim.bounds(room)[0] < 0:
        # Where not even one window fits, some round the quotient down and some towards zero.
        return None
    if not ceil_mode:
        return room // stride + 1
    steps = (room + stride - 1) // stride
    # Some drop a last window that starts beyond the input, and some ignore ceil_mode with VALID.
    starts_inside = Dim.less(steps * stride, window.before + size) == 1
    is_plain = ceil_mode == 1 and (auto_pad == "NOTSET" or room % stride == 0)
    return steps + 1 if starts_inside and is_plain else None


def _spread(node: Node, size: int | Dim, window: _Window) -> int | Dim | None:
    """The size that a transposed convolution gives, or `None` if runtimes differ on that."""
    if node.attrs.get("auto_pad", "NOTSET").startswith("SAME"):
        return None if window.extra or window.extent < window.stride else size * window.stride
    return (size - 1) * window.stride + window.extent + window.extra - window.before - window.after


def _spatial(
    node: Node, kernel: Shape, measure: Callable[[Node, int | Dim, _Window], int | Dim | None]
) -> Shape:
    pairs = zip(node.input(0).known_shape[2:], _windows(node, kernel), strict=True)
    dims = [window and measure(node, size, window) for size, window in pairs]
    return tuple(Dim.size() if dim is None else Dim.maximum(dim, 0) for dim in dims)


def convolved(node: Node) -> Shape:
    """The shape that a Conv or a ConvTranspose gives."""
    x, weights = node.input(0).known_shape, node.input(1).known_shape
    if not len(x) == len(weights) > 2:
        raise NotChanged
    if node.type == "Conv":
        return (x[0], weights[0], *_spatial(node, weights[2:], _positions))
    spatial = node.attrs.get("output_shape") or _spatial(node, weights[2:], _spread)
    if len(spatial) != len(x) - 2:
        raise NotChanged
    return shapes.sizes((x[0], weights[1] * node.attrs.get("group", 1), *spatial))


def pool(node: Node) -> None:
    """Describe the outputs of a pooling: the values, and a MaxPool's indices."""
    x = node.input(0)
    for value, dtype in zip(node.outputs, (x.dtype, INT64), strict=False):
        if value is not None:
            value.dtype = dtype
    if len(x.known_shape) > 2:
        shape = (*x.known_shape[:2], *_spatial(node, node.attrs["kernel_shape"], _positions))
        for value in node.results:
            value.shape = shape


def resized(node: Node) -> Shape:
    """The shape that a Resize or an Upsample gives."""
    shape = list(node.input(0).known_shape)
    axes = guards.axes(node.attrs.get("axes") or range(len(shape)), len(shape))
    try:
        dims = _resized_dims(node, [shape[axis] for axis in axes])
    except NotChanged:
        dims = [Dim.size() for _ in axes]
    for axis, dim in zip(axes, dims, strict=True):
        shape[axis] = dim
    return shapes.sizes(shape)


def _resized_dims(node: Node, old: list[int | Dim]) -> list[int | Dim]:
    sizes = node.optional(3)
    if sizes is not None and sizes.shape != (0,):
        is_stretched = node.attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch"
        if not is_stretched or sizes.shape != (len(old),):
            raise NotConstant
        return sizes.dims
    # The standard also scales by the region of interest, and onnxruntime does not.
    if node.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise NotChanged
    scales = node.attrs.get("scales") or node.input(2 if len(node.inputs) > 2 else 1).array
    if np.shape(scales) != (len(old),):
        raise NotChanged
    return [_scaled(size, float(scale)) for size, scale in zip(old, scales, strict=True)]


def _scaled(size: int | Dim, scale: float) -> int | Dim:
    if not isfinite(scale) or scale <= 0:
        raise NotChanged
    numerator, denominator = scale.as_integer_ratio()
    exact = size * numerator // denominator
    if isinstance(size, Dim):
        return exact if numerator < _SHORTEST_INEXACT_NUMERATOR else Dim.size()
    # onnxruntime multiplies in float32, where 10 * 0.7 reaches 7.
    is_small = max(size, size * scale) < 2**24
    return exact if is_small and exact == floor(np.float32(size * scale)) else Dim.size()
