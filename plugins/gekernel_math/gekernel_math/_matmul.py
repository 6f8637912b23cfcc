"""Matrix products, with the meaning of `numpy.matmul`."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from gekernel_core import Kernel, NotChanged, OpDesc, Tensor, TensorDesc, guards
from gekernel_math._common import (
    NUMBERS,
    Array,
    DType,
    Known,
    Shape,
    descs,
    empty,
    extremes,
    ranked,
    remembered,
    require_family,
    require_finite,
    require_unwrapped,
    working,
)

# Multiply-adds that take about a second on one core: with BLAS, and in numpy's integer loop.
_MAX_FLOAT_WORK = 2**34
_MAX_INTEGER_WORK = 2**27
# The steps of a multiply-add, for each byte of the dtype, and of starting on a matrix of a batch.
_FLOAT_STEPS = 1 / 128
_INTEGER_STEPS = 1 / 2
_STEPS_PER_MATRIX = 64


class MatMul(Kernel):
    dtypes = ", ".join(NUMBERS)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        return [self._plan(op, inputs)[0]]

    def estimate_cost(self, op: OpDesc, inputs: Sequence[Tensor]) -> float:
        output, transpose_a, _ = self._plan(op, inputs)
        shape: Any = output.shape
        work: int = prod(shape) * inputs[0].array.shape[-2 if transpose_a else -1]
        # Past its own limit `compute` declines at once, and no larger budget would help.
        if not 0 < work <= _most_work(output.dtype):
            return 0
        per_byte = _INTEGER_STEPS if output.dtype.kind in "iu" else _FLOAT_STEPS
        matrices: int = prod(shape[:-2])
        return work * working(output.dtype).itemsize * per_byte + matrices * _STEPS_PER_MATRIX

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        output, transpose_a, transpose_b = self._plan(op, inputs)
        shape: Any = output.shape
        a, b = inputs[0].array, inputs[1].array
        a = a.swapaxes(-1, -2) if transpose_a else a
        b = b.swapaxes(-1, -2) if transpose_b else b
        dtype, work = a.dtype, prod(shape) * a.shape[-1]
        if not work:
            zeros = empty(shape, dtype)
            zeros[...] = 0
            return [Tensor(zeros)]
        if work > (limit := _most_work(dtype)):
            raise NotChanged(f"{work:,} multiply-adds are over the limit of {limit:,} for {dtype}")
        if dtype.kind in "iu":
            return [Tensor(_integer_product(a, b))]
        result = np.asarray(_for_blas(a) @ _for_blas(b), dtype)
        require_finite(result, lambda: _finite_along(a, -1) @ _finite_along(b, max(b.ndim - 2, 0)))
        return [Tensor(result)]

    def _plan(self, op: OpDesc, inputs: Known) -> tuple[TensorDesc, bool, bool]:
        guards.arity(op, inputs, 2)
        left, right = descs(op)
        if left.dtype != right.dtype:
            raise NotChanged(f"the inputs must share a dtype, got {left.dtype} and {right.dtype}")
        a, b = ranked(left), ranked(right)
        transpose_a = transpose_b = False
        if op.attrs:
            if transpose_a := op.get_bool("transpose_x1", False):
                a = _transposed(a)
            if transpose_b := op.get_bool("transpose_x2", False):
                b = _transposed(b)
        return _described(left.dtype, a, b), transpose_a, transpose_b


@remembered
def _described(dtype: DType, a: Shape, b: Shape) -> TensorDesc:
    require_family(dtype, NUMBERS)
    if not a or not b:
        raise NotChanged("cannot multiply a scalar as a matrix")
    inner, columns = (b[-2], b[-1:]) if len(b) > 1 else (b[0], ())
    if a[-1] != inner and a[-1] is not None and inner is not None:
        raise NotChanged(f"the inner dims of {list(a)} and {list(b)} differ")
    return TensorDesc(dtype, guards.broadcast(a[:-2], b[:-2]) + a[-2:-1] + columns)


def _most_work(dtype: DType) -> int:
    return _MAX_INTEGER_WORK if dtype.kind in "iu" else _MAX_FLOAT_WORK


def _transposed(shape: Shape) -> Shape:
    if len(shape) < 2:
        raise NotChanged("can transpose only a matrix")
    return (*shape[:-2], shape[-1], shape[-2])


def _for_blas(x: Array) -> Array:
    """Dense, in rows or in columns: numpy may take other strides through a far slower loop.

    In float64, because the order in which BLAS adds depends on the CPU.
    """
    by_columns = not x.flags.c_contiguous and x.ndim > 1 and x.swapaxes(-1, -2).flags.c_contiguous
    return x.astype(np.float64, order="K" if by_columns else "C", copy=False)


def _finite_along(x: Array, axis: int) -> Array:
    return np.asarray(np.isfinite(x).all(axis, keepdims=True))


def _integer_product(a: Array, b: Array) -> Array:
    result = np.asarray(a @ b)
    terms, bits = a.shape[-1], 8 * a.itemsize
    bound = terms * max(map(abs, extremes(a))) * max(map(abs, extremes(b)))
    if bound >> (bits - 1):
        # Terms this large can cancel, and leave a float64 estimate with no correct digit.
        if (terms * bound) >> (bits + 48):
            raise NotChanged(f"the products overflow {a.dtype}")
        require_unwrapped(result, a.astype(np.float64, order="C") @ b.astype(np.float64, order="C"))
    return result
