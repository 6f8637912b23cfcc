"""Reductions and running totals along axes."""

from collections.abc import Sequence
from math import prod

import numpy as np

from gekernel_core import Kernel, NotChanged, OpDesc, Tensor, TensorDesc, guards
from gekernel_math._common import (
    BOOL,
    NUMBERS,
    Array,
    DType,
    Families,
    Known,
    Shape,
    descs,
    empty,
    extremes,
    family,
    ranked,
    remembered,
    require_family,
    require_finite,
    require_unwrapped,
    working,
)
from gekernel_math._functions import truncate_div

# numpy starts its inner loop anew for each result, which tells when the axes are short.
_STEPS_PER_RESULT = 24
_FLOAT64 = np.dtype(np.float64)


class Reduce(Kernel):
    def __init__(self, ufunc: np.ufunc, families: Families, *, mean: bool = False) -> None:
        self._ufunc = ufunc
        self._families = families
        self._mean = mean
        self._can_overflow = ufunc in (np.add, np.multiply)
        self.dtypes = ", ".join(families)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        x, axes, keep = self._plan(op, inputs)
        if axes is not None:
            return [_described(x.dtype, ranked(x), axes, keep)]
        if not keep:
            raise NotChanged("the value of the axes is unknown")
        return [TensorDesc(x.dtype, [1 if dim == 1 else None for dim in ranked(x)])]

    def estimate_cost(self, op: OpDesc, inputs: Sequence[Tensor]) -> float:
        return _STEPS_PER_RESULT * prod(self.infer(op, inputs)[0].static_shape or ())

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        _, axes, keep = self._plan(op, inputs)
        x = inputs[0].array
        if not axes:
            return [Tensor(x)]
        if not x.size:
            return [Tensor(self._of_nothing(x, axes, keep))]
        if x.dtype.kind in "biu":
            return [Tensor(self._of_integers(x, axes, keep))]
        result = self._ufunc.reduce(x, axes, working(x.dtype), keepdims=keep)
        if self._mean:
            result /= x.size // result.size
        result = np.asarray(result, x.dtype)
        if self._can_overflow:
            require_finite(result, lambda: np.asarray(np.isfinite(x).all(axes, keepdims=keep)))
        return [Tensor(result)]

    def can_bypass(self, op: OpDesc, inputs: Known) -> bool:
        guards.arity(op, inputs, 1, optional=1)
        dtype = descs(op)[0].dtype
        require_family(dtype, self._families)
        # With equal descriptions each output has one source, but a sum from 0.0 loses a -0.0.
        if self._ufunc is np.add and family(dtype) == "float":
            return len(inputs) == 2 and inputs[1] is not None and not inputs[1].array.size
        return True

    def _plan(self, op: OpDesc, inputs: Known) -> tuple[TensorDesc, tuple[int, ...] | None, bool]:
        """The input, the axes or `None` if their value is unknown, and whether to keep them."""
        guards.arity(op, inputs, 1, optional=1)
        given = descs(op)
        x = given[0]
        require_family(x.dtype, self._families)
        rank, keep = len(ranked(x)), op.get_bool("keep_dims", False)
        if len(given) == 1 or given[1] is None:
            return x, tuple(range(rank)), keep
        return x, None if inputs[1] is None else guards.axes(inputs[1], rank), keep

    def _of_nothing(self, x: Array, axes: tuple[int, ...], keep: bool) -> Array:
        result = empty(_described(x.dtype, x.shape, axes, keep).shape, x.dtype)
        if not prod([x.shape[axis] for axis in axes]):
            if self._mean or self._ufunc.identity is None:
                raise NotChanged("the reduction has no value over no elements")
            result[...] = self._ufunc.identity
        return result

    def _of_integers(self, x: Array, axes: tuple[int, ...], keep: bool) -> Array:
        dtype = np.dtype(f"{x.dtype.kind}8") if self._mean else x.dtype
        result: Array = self._ufunc.reduce(x, axes, dtype, keepdims=keep)
        if self._can_overflow:
            require_unwrapped(result, self._ufunc.reduce(x, axes, _FLOAT64, keepdims=keep))
        if self._mean:
            result = truncate_div(result, np.array(x.size // result.size, dtype)).astype(x.dtype)
        return result


class Cumulative(Kernel):
    dtypes = ", ".join(NUMBERS)

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        x = self._input(op, inputs)
        return [TensorDesc(x.dtype, x.shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        self._input(op, inputs)
        x = inputs[0].array
        axis = guards.axis(inputs[1], x.ndim)
        exclusive, reverse = op.get_bool("exclusive", False), op.get_bool("reverse", False)
        if not x.size:
            return [Tensor(x)]

        def scan(ufunc: np.ufunc, values: Array, dtype: DType) -> Array:
            if not (exclusive or reverse):
                return ufunc.accumulate(values, axis, dtype)
            totals = np.empty(values.shape, dtype)
            source, target = values.swapaxes(0, axis), totals.swapaxes(0, axis)
            if reverse:
                source, target = source[::-1], target[::-1]
            if exclusive:
                target[0] = ufunc.identity
                source, target = source[:-1], target[1:]
            ufunc.accumulate(source, 0, dtype, target)
            return totals

        result = scan(self._ufunc, x, working(x.dtype)).astype(x.dtype, copy=False)
        if x.dtype.kind not in "iu":
            require_finite(result, lambda: scan(np.logical_and, np.isfinite(x), np.dtype(bool)))
        elif self._ufunc is not np.add or _sum_may_overflow(x, x.shape[axis]):
            require_unwrapped(result, scan(self._ufunc, x, _FLOAT64))
        return [Tensor(result)]

    def _input(self, op: OpDesc, inputs: Known) -> TensorDesc:
        guards.arity(op, inputs, 2)
        x = descs(op)[0]
        require_family(x.dtype, NUMBERS)
        return x


def _sum_may_overflow(x: Array, terms: int) -> bool:
    low, high = extremes(x)
    return bool((terms * max(-low, high)) >> (8 * x.itemsize - 1))


@remembered
def _described(dtype: DType, shape: Shape, axes: tuple[int, ...], keep: bool) -> TensorDesc:
    if keep:
        return TensorDesc(dtype, [1 if axis in axes else dim for axis, dim in enumerate(shape)])
    return TensorDesc(dtype, [dim for axis, dim in enumerate(shape) if axis not in axes])


REDUCTIONS: dict[str, Kernel] = {
    "ReduceSum": Reduce(np.add, NUMBERS),
    "ReduceMean": Reduce(np.add, NUMBERS, mean=True),
    "ReduceProd": Reduce(np.multiply, NUMBERS),
    "ReduceMax": Reduce(np.maximum, BOOL + NUMBERS),
    "ReduceMin": Reduce(np.minimum, BOOL + NUMBERS),
    "ReduceAll": Reduce(np.logical_and, BOOL),
    "ReduceAny": Reduce(np.logical_or, BOOL),
    "Cumsum": Cumulative(np.add),
    "Cumprod": Cumulative(np.multiply),
}
