"""Ops that write elements at given indices."""

from collections.abc import Sequence
from math import prod

import numpy as np

from gekernel_array._common import (
    FEW,
    Array,
    Known,
    Shape,
    coordinates,
    described,
    descs,
    extremes,
    index_shape,
    merged,
    ranked,
    require_within,
    storable,
)
from gekernel_core import Kernel, NotChanged, OpDesc, Tensor, TensorDesc, guards

_REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


class TensorScatter(Kernel):
    dtypes = "any; with a reduction, int, uint, float"

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        self._check(op, inputs)
        x = descs(op)[0]
        return [described(x.dtype, x.shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        self._check(op, inputs)
        reduction = op.get_str("reduction", "none")
        if reduction != "none" and reduction not in _REDUCTIONS:
            raise NotChanged(f"the reduction must be none, add, mul, max or min, not {reduction!r}")
        x, indices, updates = inputs[0].array, inputs[1].array, inputs[2].array
        columns = coordinates(indices, x.shape)
        if not updates.size:
            return [Tensor(x)]
        if columns:
            targets = np.ravel_multi_index(columns, x.shape[: len(columns)]).ravel()
        else:
            targets = np.zeros(prod(indices.shape[:-1]), np.intp)
        result = x.copy()
        updates = updates.reshape(targets.size, -1)
        rows = result.reshape(-1, updates.shape[1])
        if reduction == "none":
            rows[targets] = updates
            if _repeats(targets, len(rows)) and not _identical(rows[targets], updates):
                raise NotChanged("an index repeats with different updates, and either may win")
        else:
            touched, slots = np.unique(targets, return_inverse=True)
            rows[touched] = _reduced(_REDUCTIONS[reduction], rows[touched], slots, updates)
        return [Tensor(result)]

    def _check(self, op: OpDesc, inputs: Known) -> None:
        guards.arity(op, inputs, 3)
        x, indices, updates = descs(op)
        if x.dtype != updates.dtype:
            raise NotChanged(f"the updates must be {x.dtype}, got {updates.dtype}")
        shape, tuples = ranked(x), index_shape(indices)
        if not tuples or (tuples[-1] or 0) > len(shape):
            raise NotChanged(f"the indices {indices} do not hold index tuples for {x}")
        if tuples[-1] is not None and updates.shape is not None:
            slices = tuples[:-1] + shape[tuples[-1] :]
            merged(updates.shape, slices, "the shapes of the updates and of the indexed slices")


class DynamicStitch(Kernel):
    dtypes = "any"

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        _, shape = self._plan(op, inputs)
        return [described(descs(op)[-1].dtype, shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        count, dims = self._plan(op, inputs)
        dtype = inputs[-1].array.dtype
        shape = storable(dims, dtype)
        targets = np.concatenate(
            [part.array.ravel() for part in inputs[:count]], dtype=np.intp, casting="unsafe"
        )
        # numpy does not promise which of several writes to one row lasts, so pick the last first.
        sources = np.full(shape[0], -1)
        np.maximum.at(sources, targets, np.arange(targets.size))
        if np.count_nonzero(sources < 0):
            raise NotChanged(f"no index names row {sources.argmin()}, so its value is undefined")
        result, start = np.empty(shape, dtype), 0
        for indices, data in zip(inputs[:count], inputs[count:], strict=True):
            size = indices.array.size
            named, rows = targets[start : start + size], data.array.reshape(size, *shape[1:])
            last = sources[named] == np.arange(start, start + size)
            if np.count_nonzero(last) < size:
                named, rows = named[last], rows[last]
            result[named] = rows
            start += size
        return [Tensor(result)]

    def _plan(self, op: OpDesc, inputs: Known) -> tuple[int, Shape]:
        guards.arity(op, inputs, 2, optional=None)
        count = op.get_int("N")
        if len(inputs) != 2 * count:
            raise NotChanged(f"takes {count} indices and as many data, got {len(inputs)} inputs")
        given = descs(op)
        guards.same_dtype(given[count:])
        tail = None
        for indices, data in zip(given[:count], given[count:], strict=True):
            head, shape = index_shape(indices), ranked(data)
            merged(head, shape[: len(head)], "the indices' shape and the data's leading dims")
            row = shape[len(head) :]
            tail = row if tail is None else merged(tail, row, "the rows' shapes")
        return count, (self._row_count(inputs[:count]), *(tail or ()))

    def _row_count(self, indices: Known) -> int | None:
        arrays = [part.array for part in indices if part is not None]
        if len(arrays) < len(indices):
            return None
        total, rows = sum([array.size for array in arrays]), 0
        for array in arrays:
            low, high = extremes(array) if array.size else (0, -1)
            if low < 0:
                raise NotChanged(f"the index {low} is negative")
            rows = max(rows, high + 1)
        if rows > total:
            raise NotChanged(f"{total} indices leave some of {rows} rows undefined")
        return rows


class InvertPermutation(Kernel):
    dtypes = "int32, int64"

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        guards.arity(op, inputs, 1)
        (x,) = descs(op)
        guards.rank(x, 1)
        return [described(guards.dtype(x, "int32", "int64"), x.shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        self.infer(op, inputs)
        x = inputs[0].array
        require_within(x, x.size)
        if _repeats(x, x.size):
            raise NotChanged("the input repeats an index, so it is no permutation")
        inverse = np.empty(x.size, x.dtype)
        inverse[x] = np.arange(x.size)
        return [Tensor(inverse)]


def _repeats(indices: Array, limit: int) -> bool:
    if indices.size <= FEW:
        return len(set(indices.tolist())) < indices.size
    seen = np.zeros(limit, bool)
    seen[indices] = True
    return bool(np.count_nonzero(seen) < indices.size)


def _identical(a: Array, b: Array) -> bool:
    """Equal bit for bit, so NaN matches NaN and 0.0 does not match -0.0."""
    return bool(np.array_equal(a, b)) if a.dtype.hasobject else a.tobytes() == b.tobytes()


def _reduced(ufunc: np.ufunc, rows: Array, slots: Array, updates: Array) -> Array:
    """`rows` with each update folded into the row that its slot names."""

    def fold(dtype: np.dtype[np.generic] | type) -> Array:
        result = rows.astype(dtype)
        ufunc.at(result, slots, updates.astype(dtype, copy=False))
        return result

    dtype = rows.dtype
    if dtype.kind in "iu":
        result = fold(dtype)
        # A wrapped result is off by a multiple of 2**bits; float64's rounding is far smaller.
        if not (abs(fold(np.float64) - result) < 2.0 ** (8 * dtype.itemsize - 2)).all():
            raise NotChanged(f"the result overflows {dtype}")
        return result
    if guards.kind(dtype) != "float" or dtype.itemsize < 2:
        raise NotChanged(f"a reduction needs integers or floats of 16 bits or more, got {dtype}")
    result = fold(np.float32 if dtype.itemsize == 2 else dtype).astype(dtype, copy=False)
    if not np.isfinite(result).all():
        from_finite = np.isfinite(rows)
        np.logical_and.at(from_finite, slots, np.isfinite(updates))
        if (from_finite & ~np.isfinite(result)).any():
            raise NotChanged(f"finite inputs give a result that is not finite in {dtype}")
    return result
