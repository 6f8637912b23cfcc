"""Rules for the ops that read an image at computed coordinates."""

from math import ceil, prod
from typing import Any

import numpy as np

from gekernel_core import guards
from gekernel_onnx_reference._call import ELEMENT, Array, Call, require, require_within, table
from gekernel_onnx_reference._table import NEWEST

_ROUNDINGS = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}
_MODE = "coordinate_transformation_mode"


def _upsample(call: Call) -> None:
    """Upsample, and Resize in op set 10, in terms of today's Resize."""
    scales = np.array(call.attrs.pop("scales"), np.float32) if call.version < 9 else call[1]
    call.require_choice("mode", "nearest", "linear")
    require((scales >= 1).all(), "this op set does not say how to shrink")
    call.attrs.update({_MODE: "asymmetric", "nearest_mode": "floor"})
    call.type, call.version, call.inputs = "Resize", NEWEST, [call[0], None, scales]
    _resize(call)


def _resize(call: Call) -> None:
    if call.version < 11:
        return _upsample(call)
    x, attrs = call[0], call.attrs
    # Exporters pass an empty tensor for an input that they omit.
    call.inputs[1:] = [each if each is not None and each.size else None for each in call.inputs[1:]]
    scales, sizes, shape = call.optional(2), call.optional(3), call.shape
    require((scales is None) != (sizes is None), "needs either scales or sizes")
    require(x.size and call.size, "the input or the result is empty")
    is_nearest = attrs["mode"] == "nearest"
    is_exact = guards.kind(x.dtype) == "float" or (is_nearest and x.itemsize <= 4)
    require(is_exact, f"runtimes differ on interpolating {x.dtype}")
    axes = guards.axes(attrs.get("axes", range(x.ndim)), x.ndim)
    factors = _factors(call, axes)
    reach = 4 * ceil(1 / min(1, *factors)) if attrs.get("antialias") else 4
    largest = prod(map(max, x.shape, shape))
    call.spend(reach * (ELEMENT * largest + 2 * sum(shape) * (1 + largest // 2**14)))
    is_crop = attrs[_MODE] == "tf_crop_and_resize"
    if not is_crop:
        call.inputs[1] = None
    require(not is_crop or call[1].shape == (2 * len(axes),), "the roi does not match the axes")
    require(not (is_crop and attrs.get("antialias")), "runtimes differ on a smoothed crop")
    for position, (axis, factor) in enumerate(zip(axes, factors, strict=True)):
        before, after = x.shape[axis], shape[axis]
        # onnxruntime copies a dim whose size stays, although its coordinates shift.
        require(before != after or factor == 1, "a dim is scaled but keeps its size")
        roi = call[1][position :: len(axes)] if is_crop else np.array([0, 1])
        require(factor != 1 or roi.tolist() == [0, 1], "a dim is cropped but keeps its size")
        rough, fine = (
            _sources(attrs[_MODE], before, after, real(factor), roi.astype(real))
            for real in (np.float32, np.float64)
        )
        jumps = [_ROUNDINGS[attrs["nearest_mode"]]] if is_nearest else []
        if is_crop:
            jumps.append(lambda source, last=before - 1: (source < 0) | (source > last))
        is_stable = all((jump(rough) == jump(fine)).all() for jump in jumps)
        require(is_stable, "rounding decides which element is sampled")
    return None


def _factors(call: Call, axes: tuple[int, ...]) -> list[float]:
    if (scales := call.optional(2)) is not None:
        return [float(scale) for scale in scales]
    factors = [int(size) / call[0].shape[axis] for axis, size in zip(axes, call[3], strict=True)]
    policy = call.attrs.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return factors
    return [min(factors) if policy == "not_larger" else max(factors)] * len(axes)


def _sources(mode: str, before: int, after: int, factor: Any, roi: Array) -> Array:
    """The input coordinate of each output element, in the precision of `factor`."""
    at = np.arange(after, dtype=factor.dtype)
    centres = (at + 0.5) / factor - 0.5
    start, end = roi
    crop = at * (end - start) * (before - 1) / (after - 1) + start * (before - 1)
    sources: Array = {
        "asymmetric": at / factor,
        "align_corners": at * (before - 1) / max(after - 1, 1),
        "half_pixel": centres,
        "half_pixel_symmetric": before / 2 * (1 - after / (factor * before)) + centres,
        "pytorch_half_pixel": centres if after > 1 else at,
        "tf_crop_and_resize": crop if after > 1 else at + (start + end) * (before - 1) / 2,
    }[mode]
    return sources


def _grid_sample(call: Call) -> None:
    x, grid = call[0], call[1]
    call.require_choice("padding_mode", "zeros", "border", "reflection")
    require(len(x) == len(grid), "the batch sizes differ")
    require(x.itemsize <= 4, "onnx.reference rounds the coordinates to float32")
    require((abs(grid) <= 100).all(), "a coordinate is far outside the image")
    # The library interpolates every row of the image for each element.
    call.spend(call.size * (50 + 30 * prod(x.shape[2:-1])))


def _affine_grid(call: Call) -> None:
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
