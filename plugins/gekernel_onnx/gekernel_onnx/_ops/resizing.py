"""Resize and Upsample. A dim that runtimes round apart stays unknown."""

from math import floor, isfinite

import numpy as np

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Builder, Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import standard_ops
from gekernel_onnx._schema._dtypes import Array

ops = standard_ops()

_SHIFTING = ("tf_crop_and_resize", "tf_half_pixel_for_nn")


@ops.shape("Resize", "Upsample")
def _resized(node: Node) -> Shape:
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


@ops.rewrite("Resize", "Upsample")
def _remove_unit_resize(node: Node, build: Builder) -> Value | None:
    """Remove a Resize or Upsample at scale 1.

    The shape alone does not tell, since a scale of 1.1 may keep it too.
    """
    x = node.input(0)
    if node.results[0].shape != x.known_shape:
        return None
    is_unit = _sizes(node) is not None or (_scales(node) == 1).all()
    is_shifted = node.attrs.get("coordinate_transformation_mode") in _SHIFTING
    return x if is_unit and not is_shifted else None


def _sizes(node: Node) -> Value | None:
    sizes = node.optional(3)
    return sizes if sizes is not None and sizes.shape != (0,) else None


def _scales(node: Node) -> Array:
    return np.array(node.attrs.get("scales") or node.input(2 if len(node.inputs) > 2 else 1).array)


def _resized_dims(node: Node, old: list[int | Dim]) -> list[int | Dim]:
    if sizes := _sizes(node):
        is_stretched = node.attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch"
        if not is_stretched or sizes.shape != (len(old),):
            raise NotConstant("it keeps the aspect ratio, or has not one size for each axis")
        return sizes.dims
    # The standard also scales by the region of interest, and onnxruntime does not.
    if node.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise NotChanged("runtimes disagree on the size of a cropped region")
    scales = _scales(node)
    if scales.shape != (len(old),):
        raise NotChanged("needs one scale for each axis")
    return [_scaled(size, float(scale)) for size, scale in zip(old, scales, strict=True)]


def _scaled(size: int | Dim, scale: float) -> int | Dim:
    if not isfinite(scale) or scale <= 0:
        raise NotChanged(f"a scale is {scale}")
    numerator, denominator = scale.as_integer_ratio()
    exact = size * numerator // denominator
    # onnxruntime multiplies in float32, where 10 * 0.7 reaches 7. Only a power of two never rounds.
    if isinstance(size, Dim):
        return exact if numerator.bit_count() == 1 else Dim.size()
    is_small = max(size, size * scale) < 2**24
    return exact if is_small and exact == floor(np.float32(size * scale)) else Dim.size()
