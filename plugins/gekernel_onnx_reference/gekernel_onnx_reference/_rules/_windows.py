"""Rules for convolutions and pools."""

from math import prod
from typing import NamedTuple

import numpy as np

from gekernel_onnx_reference._call import ELEMENT, PRODUCT, SLOW_PRODUCT, Call, require, table
from gekernel_onnx_reference._rules._arithmetic import MOST_INTEGER_TERMS


class _Axis(NamedTuple):
    """How a window slides along one spatial dim."""

    size: int
    span: int
    stride: int
    before: int
    after: int


def _axes(call: Call, kernel: tuple[int, ...]) -> list[_Axis]:
    """Also spells `auto_pad` out as `pads`, which the library handles better."""
    attrs, sizes = call.attrs, call[0].shape[2:]
    rank = len(sizes)
    call.require_choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    call.require_choice("kernel_shape", list(kernel))
    mode = attrs.pop("auto_pad", "NOTSET")
    require(mode == "NOTSET" or "pads" not in attrs, "has both pads and auto_pad")
    require(mode == "NOTSET" or not attrs.get("ceil_mode"), "has both ceil_mode and auto_pad")
    strides, dilations = attrs.setdefault("strides", [1] * rank), attrs.get("dilations", [1] * rank)
    pads = attrs["pads"] = list(attrs.get("pads", [0] * 2 * rank))
    require(min(*kernel, *strides, *dilations) > 0 <= min(pads), "a stride or a pad is too small")
    spans = [(width - 1) * gap + 1 for width, gap in zip(kernel, dilations, strict=True)]
    if mode.startswith("SAME"):
        require(max(dilations) == 1, "runtimes differ on auto_pad with dilations")
        for i, (size, span, stride) in enumerate(zip(sizes, spans, strides, strict=True)):
            total = span - (stride if call.type == "ConvTranspose" else (size - 1) % stride + 1)
            require(total >= 0, "auto_pad asks for a negative pad")
            pads[i] = (total + (mode == "SAME_LOWER")) // 2
            pads[i + rank] = total - pads[i]
    axes = list(map(_Axis._make, zip(sizes, spans, strides, pads[:rank], pads[rank:], strict=True)))
    call.spend(ELEMENT * prod(call[0].shape[:2]) * prod(a.size + a.before + a.after for a in axes))
    return axes


def _require_room(axes: list[_Axis]) -> None:
    fits = all(a.span <= a.size + a.before + a.after for a in axes)
    require(fits, "the window is larger than the input")


def _convolution(call: Call) -> None:
    weights = call[1]
    _require_room(_axes(call, weights.shape[2:]))
    depth = prod(weights.shape[1:])
    if call.type == "ConvInteger":
        require(depth <= MOST_INTEGER_TERMS, "the result may overflow int32")
        call.require_shape(2, (), (1,))
        call.require_shape(3, (), weights.shape[:1] if weights.ndim == 4 else ())
    else:
        call.require_shape(2, weights.shape[:1])
    columns = call.shape[0] * prod(call.shape[2:]) * depth * call.attrs["group"]
    each = PRODUCT if call.type == "Conv" else SLOW_PRODUCT
    call.spend(2 * ELEMENT * columns + each * call.size * depth)


def _deformable_convolution(call: Call) -> None:
    x, weights = call[0], call[1]
    _require_room(_axes(call, weights.shape[2:]))
    call.require_shape(3, weights.shape[:1])
    require(x.itemsize <= 4, "onnx.reference rounds the coordinates to float32")
    require(min(x.shape[2:]) > 1, "onnx.reference cannot sample a single row")
    require((abs(call[2]) <= 1000).all(), "an offset is far outside the image")
    call.spend(call.size * weights.shape[1] * (500 + 30 * x.shape[2] * weights[0, 0].size))


def _transposed_convolution(call: Call) -> None:
    x, weights, attrs = call[0], call[1], call.attrs
    require("output_shape" not in attrs, "runtimes differ on the pads that output_shape implies")
    is_padded = any(attrs.get("output_padding", ()))
    require(attrs["auto_pad"] == "NOTSET" or not is_padded, "has auto_pad and output_padding")
    _axes(call, weights.shape[2:])
    channels = call.shape[1]
    call.require_shape(2, (channels,))
    if attrs["group"] != 1:
        is_simple = call.optional(2) is None and channels == x.shape[1]
        require(is_simple, "onnx.reference misplaces the weights and biases of groups")
    taps = x.shape[0] * channels * prod(weights.shape[2:])
    call.spend(taps * (30 + prod(x.shape[2:]) * (ELEMENT + PRODUCT * x.shape[1])))


def _columns_to_image(call: Call) -> None:
    attrs = call.attrs
    steps = [*call[2], *attrs.get("strides", ()), *attrs.get("dilations", ())]
    require(min(steps) > 0 <= min(attrs.get("pads", [0])), "a stride or a pad is too small")
    is_dilated = max(attrs.get("dilations", [1])) > 1
    require(call[1].size == 2 or not is_dilated, "runtimes differ on dilations outside 2-D")
    call.spend(50 * prod(call[0].shape[:2]) + ELEMENT * call.size)


def _pool_axes(call: Call) -> list[_Axis]:
    kernel = call.attrs["kernel_shape"]
    axes = _axes(call, kernel)
    _require_room(axes)
    # With dilations, a window can also straddle the whole input.
    is_fed = all(
        max(a.before, a.after) < width and (a.span == width or a.span <= a.size)
        for a, width in zip(axes, kernel, strict=True)
    )
    require(is_fed, "a window may hold only padding")
    return axes


def _mean_pool(call: Call) -> None:
    axes = _pool_axes(call)
    overhang = max(
        (count - 1) * a.stride + a.span - (a.before + a.size + a.after)
        for a, count in zip(axes, call.shape[2:], strict=True)
    )
    is_counted = call.attrs.get("count_include_pad")
    require(overhang <= (0 if is_counted else 1), "onnx.reference misplaces what ceil_mode adds")
    require(call.attrs.get("p", 1) > 0, "p must be positive")
    call.spend(ELEMENT * call.size * prod(call.attrs["kernel_shape"]))


def _max_pool(call: Call) -> None:
    axes = _pool_axes(call)
    attrs, x = call.attrs, call[0]
    call.spend(call.size * (15 + prod(attrs["kernel_shape"])))
    if max(attrs["strides"] + attrs.get("dilations", [])) == 1:
        # The library has a separate path for this case, whose pads and indices are wrong.
        require(len(call.outputs) == 1, "onnx.reference gives wrong indices at stride 1")
        widths = [(0, 0), (0, 0), *((a.before, a.after) for a in axes)]
        call.inputs = [np.pad(x, widths, "edge")]
        del attrs["pads"]


def _global_pool(call: Call) -> None:
    require(call[0].ndim > 2, "the input has no spatial dims")
    require(call.attrs.get("p", 1) > 0, "p must be positive")
    call.spend(2 * ELEMENT * call[0].size)


def _causal_convolution(call: Call) -> None:
    batch, channels, length = call[0].shape
    reach = call[1].shape[-1]
    call.spend(2 * ELEMENT * batch * channels * reach * (length + call.attrs.get("dilation", 1)))


RULES = table(
    ("Conv ConvInteger", _convolution),
    ("DeformConv", _deformable_convolution),
    ("ConvTranspose", _transposed_convolution),
    ("Col2Im", _columns_to_image),
    ("AveragePool LpPool", _mean_pool),
    ("MaxPool", _max_pool),
    ("GlobalAveragePool GlobalLpPool GlobalMaxPool", _global_pool),
    ("CausalConvWithState", _causal_convolution),
)
