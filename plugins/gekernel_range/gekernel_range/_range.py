"""Evenly spaced values."""

from collections.abc import Sequence
from math import ceil, isfinite
from typing import Any

import numpy as np

from gekernel_core import Kernel, NotChanged, OpDesc, ParamInvalid, Tensor, TensorDesc, guards

_DTYPES = ("int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")


class Range(Kernel):
    """`start + i * delta` for every i that stays short of `limit`, worked out in their dtype."""

    dtypes = ", ".join(_DTYPES)
    overwrites_descs = True

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        guards.arity(op, inputs, 3)
        start, limit, delta = inputs
        if start is None or limit is None or delta is None:
            return [TensorDesc(_scalar_dtype([op.input_desc(i) for i in range(3)]), (None,))]
        return [TensorDesc(start.array.dtype, (_length(start, limit, delta),))]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        guards.arity(op, inputs, 3)
        length = _length(*inputs)
        start, delta = inputs[0].array, inputs[2].array
        if start.dtype.kind == "i":
            # numpy rounds the quotient that gives the length, so hand it an exact multiple.
            first, step = start.item(), delta.item()
            return [Tensor(np.arange(first, first + length * step, step, dtype=start.dtype))]
        values = np.arange(length, dtype=start.dtype)
        values *= delta
        values += start
        if length and not isfinite(values[-1]):
            raise NotChanged(f"the values overflow {start.dtype}")
        return [Tensor(values)]


def _scalar_dtype(operands: Sequence[Tensor | TensorDesc]) -> np.dtype[Any]:
    guards.same_dtype(operands)
    for operand, name in zip(operands, ("start", "limit", "delta"), strict=True):
        guards.rank(operand, 0, name=name)
    return guards.dtype(operands[0], *_DTYPES, name="start")


def _length(start: Tensor, limit: Tensor, delta: Tensor) -> int:
    a, b, c = start.array, limit.array, delta.array
    dtype = guards.dtype(start, *_DTYPES, name="start")
    if a.ndim or b.ndim or c.ndim or not dtype == b.dtype == c.dtype:
        _scalar_dtype((start, limit, delta))  # Declines, and says which input is at fault.
    first, end, step = a.item(), b.item(), c.item()
    if not (isfinite(first) and isfinite(end) and isfinite(step)):
        raise ParamInvalid(f"start, limit and delta must be finite, got {first}, {end}, {step}")
    if step == 0:
        raise ParamInvalid("delta must not be 0")
    if first == end:
        return 0
    if (end > first) != (step > 0):
        raise ParamInvalid(f"a delta of {step} never leads from {first} to {end}")
    if dtype.kind == "i":
        return int(-((first - end) // step))
    steps = float((b[()] - a[()]) / c[()])
    if steps == 0 or not isfinite(steps):
        raise NotChanged(f"{dtype} cannot count the steps of {step} from {first} to {end}")
    return ceil(steps)
