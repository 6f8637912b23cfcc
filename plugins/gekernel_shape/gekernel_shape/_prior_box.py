"""The anchor boxes of a single-shot detector."""

from collections.abc import Sequence
from math import isfinite, sqrt
from typing import NamedTuple

import numpy as np

from gekernel_core import (
    Format,
    Kernel,
    NotChanged,
    OpDesc,
    ParamInvalid,
    Tensor,
    TensorDesc,
    guards,
)

_SAME_RATIO = 1e-6


class _Priors(NamedTuple):
    """The op, checked. Every pair is (horizontal, vertical)."""

    cells: tuple[int, int]
    image: tuple[int, int]
    step: tuple[float, float]
    offset: float
    extents: list[tuple[float, float]]
    variance: list[float]
    clip: bool


class SSDPriorBox(Kernel):
    """Boxes around each cell of an NCHW feature map in row 0, and their variances in row 1."""

    dtypes = "any"

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        priors = _read(op, inputs)
        boxes = priors.cells[0] * priors.cells[1] * len(priors.extents)
        return [TensorDesc(np.float32, (1, 2, 4 * boxes), Format.NCHW)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [_generate(_read(op, inputs))]

    def compute_from_descs(self, op: OpDesc) -> list[Tensor]:
        return [_generate(_read(op, op.inputs or ()))]


def _generate(priors: _Priors) -> Tensor:
    columns, rows = priors.cells
    result = np.empty((2, rows, columns, len(priors.extents), 4), np.float32)
    boxes, variances = result
    halves = np.array(priors.extents, np.float32).astype(np.float64) / 2
    for axis, spread in enumerate([(1, columns, 1), (rows, 1, 1)]):
        cells = np.arange(priors.cells[axis], dtype=np.float32).reshape(spread)
        centres = (cells + priors.offset) * priors.step[axis]
        boxes[..., axis] = (centres - halves[:, axis]) / priors.image[axis]
        boxes[..., axis + 2] = (centres + halves[:, axis]) / priors.image[axis]
    variances[...] = priors.variance
    if not np.isfinite(result).all():
        raise NotChanged("a box or a variance is not finite in float32")
    if priors.clip:
        boxes.clip(0, 1, out=boxes)
    return Tensor(result.reshape(1, 2, -1), Format.NCHW)


def _read(op: OpDesc, inputs: Sequence[Tensor | TensorDesc | None]) -> _Priors:
    guards.arity(op, inputs, 1, optional=1)  # A second input, the image, is not read.
    x = op.input_desc(0)
    guards.rank(x, 4, name="the feature map")
    rows, columns = (x.shape or ())[2:]
    if rows is None or columns is None:
        raise NotChanged(f"the height and width of {x} are not known")
    try:
        image = op.get_int("img_w"), op.get_int("img_h")
        step = op.get_float("step_w"), op.get_float("step_h")
        offset, variance = op.get_float("offset"), op.get_floats("variance")
        extents, clip = _extents(op), op.get_bool("clip")
    except NotChanged as error:
        raise ParamInvalid(str(error)) from None
    if min(rows, columns, *image) <= 0:
        raise ParamInvalid(f"the feature map {x} or the {image[0]} by {image[1]} image is empty")
    if len(variance) not in (1, 4):
        raise ParamInvalid(f"the attr 'variance' must have 1 or 4 values, got {len(variance)}")
    if 0 in step:
        step = image[0] / columns, image[1] / rows
    return _Priors((columns, rows), image, step, offset, extents, variance, clip)


def _extents(op: OpDesc) -> list[tuple[float, float]]:
    """The width and height of each box around one cell."""
    smallest, largest = _positive(op, "min_size"), _positive(op, "max_size")
    if not smallest or len(largest) not in (0, len(smallest)):
        raise ParamInvalid("needs at least one 'min_size', and a 'max_size' for each or for none")
    flip = op.get_bool("flip")
    ratios = [1.0]
    for ratio in _positive(op, "aspect_ratio"):
        if all(abs(ratio - seen) >= _SAME_RATIO for seen in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    extents: list[tuple[float, float]] = []
    for position, size in enumerate(smallest):
        side = size // 1
        extents.append((side, side))
        if largest:
            between = sqrt(side * (largest[position] // 1))
            extents.append((between, between))
        extents += [(side * sqrt(ratio), side / sqrt(ratio)) for ratio in ratios[1:]]
    return extents


def _positive(op: OpDesc, name: str) -> list[float]:
    values = op.get_floats(name)
    if not all(value > 0 and isfinite(value) for value in values):
        raise ParamInvalid(f"the attr {name!r} must be positive and finite, got {values}")
    return values
