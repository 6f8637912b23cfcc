"""Scales a weight by output channel, without holding it in memory."""

from dataclasses import dataclass
from math import prod

import ml_dtypes
import numpy as np

from gekernel_core import NotChanged
from gekernel_core.folding import Builder, Value
from gekernel_onnx_fusions._values import ONNX_FLOATS, Array, DType, blocks, constant_of


@dataclass(frozen=True)
class Weight:
    """A float constant, and where the layer's output channels lie in it.

    They run along `axis`, which is 0 or 1. A ConvTranspose has them along axis 1 within each of
    the `groups` into which it divides axis 0.
    """

    value: Value
    axis: int = 0
    groups: int = 1

    def __post_init__(self) -> None:
        shape = self.shape
        if self.dtype not in ONNX_FLOATS or len(shape) <= self.axis or 0 in shape:
            raise NotChanged(f"needs float weights, got {self.value.desc}")
        if self.groups < 1 or shape[0] % self.groups:
            raise NotChanged("the groups do not divide the weights")

    @property
    def shape(self) -> tuple[int, ...]:
        return constant_of(self.value).shape

    @property
    def dtype(self) -> DType:
        return constant_of(self.value).dtype

    @property
    def channels(self) -> int:
        return self.shape[self.axis] * self.groups

    def scaled(self, scale: Array, build: Builder) -> Value:
        """The weight times a factor for each channel. Declines if the dtype cannot hold that."""
        wide = np.dtype(np.float64 if self.dtype == np.float64 else np.float32)
        self._require_in_range(scale, wide)
        result, trailing = self.value, (1,) * (len(self.shape) - self.axis - 1)
        if wide != self.dtype:
            result = build.compute("Cast", result, to=ONNX_FLOATS[wide])
        if self.groups == 1:
            result = build.compute("Mul", result, scale.astype(wide).reshape(-1, *trailing))
        else:
            result = build.compute("Reshape", result, [self.groups, -1, *self.shape[1:]])
            factors = scale.astype(wide).reshape(self.groups, 1, -1, *trailing)
            result = build.compute("Reshape", build.compute("Mul", result, factors), self.shape)
        if wide != self.dtype:
            result = build.compute("Cast", result, to=ONNX_FLOATS[self.dtype])
        result.name = self.value.name
        return result

    def _require_in_range(self, scale: Array, wide: DType) -> None:
        limits, factors = ml_dtypes.finfo(self.dtype), abs(scale)
        peaks, means = self._magnitudes(wide)
        if not (peaks * factors.astype(wide) <= float(limits.max)).all():
            raise NotChanged(f"the fused weights would not be finite in {self.dtype}")
        # While a channel's mean is a normal number, its subnormal weights lose no more than
        # rounding takes from the others.
        fused = means * factors
        is_lossy = (fused < float(limits.smallest_normal)) | (factors < np.finfo(wide).tiny)
        # Training leaves channels that have all but vanished beside the rest.
        is_dead = (means == 0) | (factors == 0) | (fused < fused.max() * float(limits.eps) ** 2)
        if (is_lossy & ~is_dead).any():
            raise NotChanged(f"the fused weights would underflow {self.dtype}")

    def _magnitudes(self, wide: DType) -> tuple[Array, Array]:
        """The largest and the mean absolute weight of each channel."""
        rows = self.shape[0]
        groups, columns = (self.groups, self.shape[1]) if self.axis else (rows, 1)
        peaks, sums = np.zeros((groups, columns), wide), np.zeros((groups, columns))
        start = 0
        for block in blocks(constant_of(self.value), prod(self.shape[1:])):
            sizes = abs(block.astype(wide, copy=False)).reshape(len(block), columns, -1)
            owners = np.arange(start, start + len(block)) // (rows // groups)
            met, firsts = np.unique(owners, return_index=True)
            peaks[met] = np.maximum(peaks[met], np.maximum.reduceat(sizes.max(2), firsts))
            sums[met] += np.add.reduceat(sizes.sum(2, np.float64), firsts)
            start += len(block)
        return peaks.ravel(), sums.ravel() / (prod(self.shape) // self.channels)
