"""Ops that surround a tensor with other values or blank out a part of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gekernel_array._common import (
    Array,
    Known,
    Shape,
    described,
    descs,
    index_shape,
    merged,
    ranked,
    storable,
    zero,
)
from gekernel_core import Kernel, NotChanged, OpDesc, Tensor, TensorDesc, guards

_MODES = ("constant", "reflect", "symmetric", "edge", "wrap")


class PadV3(Kernel):
    dtypes = "any"

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        _, _, shape = self._plan(op, inputs)
        return [described(descs(op)[0].dtype, shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        mode, paddings, dims = self._plan(op, inputs)
        x = inputs[0].array
        shape = storable(dims, x.dtype)
        if not any(map(any, paddings)):
            return [Tensor(x)]
        if 0 in shape:
            return [Tensor(np.empty(shape, x.dtype))]
        if mode != "constant":
            return [Tensor(np.pad(x, paddings, mode))]
        value = inputs[2] if len(inputs) == 3 else None
        return [Tensor(_framed(x, paddings, shape, value))]

    def can_bypass(self, op: OpDesc, inputs: Known) -> bool:
        guards.arity(op, inputs, 2, optional=1)
        paddings = inputs[1]
        if paddings is None:
            raise NotChanged("the value of the paddings is unknown")
        index_shape(paddings.desc, "the paddings")
        return not paddings.array.any()

    def _plan(self, op: OpDesc, inputs: Known) -> tuple[Any, list[list[int]], Shape]:
        guards.arity(op, inputs, 2, optional=1)
        x, pairs, *value = descs(op)
        mode = op.get_str("mode", "constant")
        if mode not in _MODES:
            raise NotChanged(f"the mode must be one of {', '.join(_MODES)}, not {mode!r}")
        if (
            value
            and value[0]
            and (value[0].dtype != x.dtype or {*(value[0].shape or ())} - {1, None})
        ):
            raise NotChanged(f"constant_value must be one {x.dtype}, got {value[0]}")
        shape = ranked(x)
        merged(
            index_shape(pairs, "the paddings"), (len(shape), 2), "the paddings' shape and [rank, 2]"
        )
        if inputs[1] is None:
            return mode, [], (None,) * len(shape)
        paddings = inputs[1].array.tolist()
        dims = [_padded(dim, *pair, mode=mode) for dim, pair in zip(shape, paddings, strict=True)]
        return mode, paddings, tuple(dims)


class Trilu(Kernel):
    dtypes = "any"

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        guards.arity(op, inputs, 1)
        (x,) = descs(op)
        if x.shape is not None and len(x.shape) < 2:
            raise NotChanged(f"the input must have rank 2 or more, got {len(x.shape)}")
        return [described(x.dtype, x.shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        self.infer(op, inputs)
        upper, diagonal = op.get_bool("upper", True), op.get_int("diagonal", 0)
        x = inputs[0].array
        if not x.size:
            return [Tensor(x)]
        rows, columns = x.shape[-2:]
        diagonal = min(max(diagonal, -rows), columns)
        on_diagonal = np.arange(diagonal, diagonal + rows)[:, None]
        kept = np.arange(columns) >= on_diagonal if upper else np.arange(columns) <= on_diagonal
        return [Tensor(np.where(kept, x, zero(x.dtype, x)))]


def _padded(dim: int | None, before: int, after: int, *, mode: str) -> int | None:
    if mode != "constant" and (before < 0 or after < 0):
        raise NotChanged(f"a negative padding needs constant mode, not {mode}")
    if dim is None:
        return None
    if mode == "constant":
        if dim + min(before, 0) + min(after, 0) < 0:
            raise NotChanged(f"the paddings {before} and {after} crop more than the dim, {dim}")
    elif widest := max(before, after):
        reach = dim - 1 if mode == "reflect" else dim if mode == "symmetric" else widest
        if not dim or widest > reach:
            raise NotChanged(f"a dim of {dim} is too short to pad by {widest} in {mode} mode")
    return dim + before + after


def _framed(
    x: Array, paddings: list[list[int]], shape: tuple[int, ...], value: Tensor | None
) -> Array:
    kept, place = [], []
    for dim, size, (before, after) in zip(x.shape, shape, paddings, strict=True):
        kept.append(slice(max(-before, 0), dim - max(-after, 0)))
        place.append(slice(max(before, 0), size - max(after, 0)))
    cropped = x[tuple(kept)]
    if cropped.shape == shape:
        return cropped
    result = np.empty(shape, x.dtype)
    result[...] = zero(x.dtype, x) if value is None else value.array.reshape(())
    result[tuple(place)] = cropped
    return result
