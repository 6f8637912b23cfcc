"""Rules for the ops that read an image at computed coordinates."""

from collections.abc import Callable
from math import ceil, prod
from typing import Any

import numpy as np

from gekernel_core import guards
from gekernel_onnx_reference._call import ELEMENT, Array, Call, require, require_within, table
from gekernel_onnx_reference._table import NEWEST

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}
_MODE = "coordinate_transformation_mode"


def _restate_as_resize(call: Call) -> None:
    """Upsample, and Resize in op set 10, in terms of today's Resize."""
    scales = np.array(call.attrs.pop("scales"), np.float32) if call.version < 9 else call[1]
    call.require_choice("mode", "nearest", "linear")
    require((scales >= 1).all(), "this op set does not say how to shrink")
    call.attrs.update({_MODE: "asymmetric", "nearest_mode": "floor"})
    call.type, call.version, call.inputs = "Resize", NEWEST, [call[0], None, scales]


def _resize(call: Call) -> None:
    if call.version < 11:
        _restate_as_resize(call)
    x, attrs, shape = call[0], call.attrs, call.shape
    # Exporters pass an empty tensor for an input that they omit.
    call.inputs[1:] = [each if each is not None and each.size else None for each in call.inputs[1:]]
    scales, sizes = call.optional(2), call.optional(3)
    require((scales is None) != (sizes is None), "needs either scales or sizes")
    require(x.size and call.size, "the input or the result is empty")
    is_exact = guards.kind(x.dtype) == "float" or (attrs["mode"] == "nearest" and x.itemsize <= 4)
    require(is_exact, f"runtimes differ on interpolating {x.dtype}")
    axes = guards.axes(attrs.get("axes", range(x.ndim)), x.ndim)
    factors = _factors(call, axes)
    reach = 4 * ceil(1 / min(1, *factors)) if attrs.get("antialias") else 4
    largest = prod(map(max, x.shape, shape))
    # Given axes, the library works in chunks, and finds the coefficients anew for each.
    chunks = 1 + largest // 2**14 if "axes" in attrs else 1
    call.spend(reach * (ELEMENT * largest + 2 * chunks * sum(shape[axis] for axis in axes)))
    if attrs[_MODE] == "tf_crop_and_resize":
        require(scales is None, "runtimes differ on whether the scales apply to the crop")
        require(not attrs.get("antialias"), "runtimes differ on a smoothed crop")
        require(call[1].itemsize >= 4, "runtimes differ on the precision of a 16-bit roi")
        crops = call[1].reshape(2, len(axes)).T
    else:
        call.inputs[1], crops = None, np.array([[0, 1]] * len(axes))
    for axis, factor, crop in zip(axes, factors, crops, strict=True):
        before, after = x.shape[axis], shape[axis]
        if scales is not None:
            require(int(np.float32(factor) * before) == after, "rounding decides the size")
        # onnxruntime copies a dim whose size stays, although its coordinates shift.
        is_plain = factor == 1 and crop.tolist() == [0, 1]
        require(before != after or is_plain, "a dim is scaled or cropped but keeps its size")
        rough = _sources(attrs[_MODE], before, after, np.float32(factor), crop.astype(np.float32))
        fine = _sources(attrs[_MODE], before, after, np.float64(factor), crop)
        _require_stable(call, rough, fine, before - 1, reach)


def _require_stable(call: Call, rough: Array, fine: Array, last: int, reach: int) -> None:
    """Runtimes find coordinates in float32 and the library in float64. Both must pick alike."""
    # The library splits a coordinate into index and fraction twice, once with an offset added.
    is_split_alike = ((fine + reach // 2) % 1 == 0) == (fine % 1 == 0)
    require(is_split_alike.all(), "onnx.reference misplaces a coordinate so near a whole number")
    agree = np.ones(fine.shape, bool)
    if call.attrs[_MODE] == "tf_crop_and_resize":
        agree &= ((rough < 0) == (fine < 0)) & ((rough > last) == (fine > last))
    if call.attrs["mode"] == "nearest":
        require(call.attrs[_MODE] != "half_pixel_symmetric", "runtimes round its offset apart")
        nearest = _ROUNDINGS[call.attrs["nearest_mode"]]
        agree &= nearest(rough.clip(0, last)) == nearest(fine.clip(0, last))
    require(agree.all(), "rounding decides which element is sampled")


def _factors(call: Call, axes: tuple[int, ...]) -> list[float]:
    if (scales := call.optional(2)) is not None:
        return [float(scale) for scale in scales]
    factors = [int(size) / call[0].shape[axis] for axis, size in zip(axes, call[3], strict=True)]
    policy = call.attrs.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return factors
    require(min(call.attrs.get("axes", [0])) >= 0, "runtimes differ on negative axes here")
    return [min(factors) if policy == "not_larger" else max(factors)] * len(axes)


def _sources(mode: str, before: int, after: int, factor: Any, crop: Array) -> Array:
    """The input coordinate of each output element, in the precision of `factor`."""
    at = np.arange(after, dtype=factor.dtype)
    (start, end), last = crop, before - 1
    if mode == "asymmetric":
        sources = at / factor
    elif mode == "tf_crop_and_resize":
        sources = at * (end - start) * last / (after - 1) if after > 1 else (end - start) * last / 2
        sources = np.full_like(at, sources) + start * last
    elif mode == "align_corners" or (mode == "pytorch_half_pixel" and after == 1):
        sources = at * last / max(after - 1, 1)
    else:
        is_centred = mode == "half_pixel_symmetric"
        offset = before / 2 * (1 - after / (factor * before)) if is_centred else 0
        sources = offset + (at + 0.5) / factor - 0.5
    return np.asarray(sources)


def _grid_sample(call: Call) -> None:
    x, grid = call[0], call[1]
    call.require_choice("padding_mode", "zeros", "border", "reflection")
    require(len(x) == len(grid), "the batch sizes differ")
    require(x.itemsize <= 4, "onnx.reference rounds the coordinates to float32")
    require((abs(grid) <= 100).all(), "a coordinate is far outside the image")
    if call.attrs["mode"].endswith("cubic") and call.attrs["padding_mode"] == "border":
        require((abs(grid) <= 1).all(), "runtimes differ on cubic samples beyond the border")
    # The library interpolates every row of the image for each element.
    call.spend(call.size * (50 + 30 * prod(x.shape[2:-1])))


def _affine_grid(call: Call) -> None:
    require(min(call.shape[1:-1]) > 1, "runtimes differ on where a single point lies")
    call.spend(4 * ELEMENT * call.size)


def _roi_align(call: Call) -> None:
    x, boxes, attrs = call[0], call[1].astype(np.float64), call.attrs
    call.require_choice("mode", "avg")
    call.require_choice(_MODE, "half_pixel", "output_half_pixel")
    attrs.setdefault(_MODE, "output_half_pixel")
    call.version = NEWEST
    require_within(call[2], 0, len(x))
    extents = (boxes[:, 2:] - boxes[:, :2]) * attrs["spatial_scale"]
    require((extents >= 0).all() and attrs["sampling_ratio"] >= 0, "a box is inside out")
    samples = attrs["sampling_ratio"] or ceil(extents.max(initial=0) / min(call.shape[2:])) + 1
    call.spend(20 * call.size * samples**2)
    if not attrs["sampling_ratio"]:
        # Runtimes count the samples in float32. Under numpy 1 the library does so in float64.
        corners = boxes.astype(np.float32) * np.float32(attrs["spatial_scale"])
        rough, fine = (_sample_counts(call, corners.astype(dtype)) for dtype in ("f4", "f8"))
        require((rough == fine).all(), "rounding decides how many samples a bin gets")


def _sample_counts(call: Call, corners: Array) -> Array:
    corners = corners - (0.5 if call.attrs[_MODE] == "half_pixel" else 0)
    bins = np.array(call.shape[:1:-1], corners.dtype)
    return np.asarray(np.ceil((corners[:, 2:] - corners[:, :2]) / bins))


def _suppression(call: Call) -> None:
    batch, classes, count = call[1].shape
    call.require_shape(0, (batch, count, 4))
    for position in (2, 3, 4):
        call.require_shape(position, (), (1,))
    most, overlap = call.optional(2), call.optional(3)
    require(overlap is None or 0 <= overlap.item() <= 1, "the IoU threshold is out of range")
    kept = 0 if most is None else min(max(most.item(), 0), count)
    call.spend(batch * classes * count * (3 + 8 * kept))


RULES = table(
    ("Resize Upsample", _resize),
    ("GridSample", _grid_sample),
    ("AffineGrid", _affine_grid),
    ("RoiAlign", _roi_align),
    ("NonMaxSuppression", _suppression),
)
