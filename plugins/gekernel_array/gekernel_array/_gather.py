"""Ops that read elements at given indices.

They index instead of calling `np.take`, which first copies the whole of a strided input. A closing
`...` keeps a single string inside an array.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gekernel_array._common import (
    MAX_RANK,
    Array,
    Known,
    Shape,
    coordinates,
    described,
    descs,
    index_shape,
    merged,
    ranked,
    require_within,
    storable,
)
from gekernel_core import Kernel, NotChanged, OpDesc, Tensor, TensorDesc, guards


class GatherV2(Kernel):
    dtypes = "any"
    moved_inputs = slice(0, 1)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        _, _, shape = self._plan(op, inputs)
        return [described(descs(op)[0].dtype, shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        axis, batch, shape = self._plan(op, inputs)
        x, indices = inputs[0].array, inputs[1].array
        require_within(indices, x.shape[axis])
        if 0 in shape or len(shape) > MAX_RANK:
            return [Tensor(np.empty(storable(shape, x.dtype), x.dtype))]
        if not batch:
            return [Tensor(x[(slice(None),) * axis + (indices, ...)])]
        # The dims between the batch and the axis come before the indices' own in the output.
        indices = indices[(slice(None),) * batch + (None,) * (axis - batch)]
        return [Tensor(x[(*_positions(x.shape[:axis], indices.ndim), indices)])]

    def _plan(self, op: OpDesc, inputs: Known) -> tuple[int, int, Shape]:
        guards.arity(op, inputs, 3)
        given = descs(op)
        x, indices = ranked(given[0]), index_shape(given[1])
        axis = guards.axis(inputs[2], len(x))
        if "batch_dims" not in op.attrs:
            return axis, 0, x[:axis] + indices + x[axis + 1 :]
        batch = op.get_int("batch_dims")
        if batch < 0:
            batch += len(indices)
        if not 0 <= batch <= min(axis, len(indices)):
            raise NotChanged("batch_dims must be within both the axis and the indices' rank")
        shared = merged(x[:batch], indices[:batch], "the batch dims")
        return axis, batch, shared + x[batch:axis] + indices[batch:] + x[axis + 1 :]


class GatherNd(Kernel):
    dtypes = "any"
    moved_inputs = slice(0, 1)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        _, shape = self._plan(op, inputs)
        return [described(descs(op)[0].dtype, shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        batch, dims = self._plan(op, inputs)
        x, indices = inputs[0].array, inputs[1].array
        shape = storable(dims, x.dtype)
        columns = coordinates(indices, x.shape[batch:])
        if 0 in shape:
            return [Tensor(np.empty(shape, x.dtype))]
        if not columns:  # An empty index tuple names the whole of its batch entry.
            spread = (slice(None),) * batch + (None,) * (indices.ndim - 1 - batch)
            return [Tensor(np.broadcast_to(x[(*spread, ...)], shape))]
        key: Any = (*_positions(x.shape[:batch], indices.ndim - 1), *columns, ...)
        return [Tensor(x[key])]

    def _plan(self, op: OpDesc, inputs: Known) -> tuple[int, Shape]:
        guards.arity(op, inputs, 2)
        given = descs(op)
        x, indices = ranked(given[0]), index_shape(given[1])
        batch = op.get_int("batch_dims", 0)
        if not 0 <= batch < len(indices):
            raise NotChanged(f"batch_dims is {batch}, but the indices have rank {len(indices)}")
        depth = indices[-1]
        if depth is None or batch + depth > len(x):
            raise NotChanged(f"the indices {given[1]} do not hold index tuples for {given[0]}")
        shared = merged(x[:batch], indices[:batch], "the batch dims")
        return batch, shared + indices[batch:-1] + x[batch + depth :]


class GatherElements(Kernel):
    dtypes = "any"
    moved_inputs = slice(0, 1)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        self._axis(op, inputs)
        x, indices = descs(op)
        return [described(x.dtype, indices.shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        axis = self._axis(op, inputs)
        x, indices = inputs[0].array, inputs[1].array
        if not indices.size:
            return [Tensor(np.empty(storable(indices.shape, x.dtype), x.dtype))]
        require_within(indices, x.shape[axis], least=-x.shape[axis])
        key = _positions((*indices.shape[:axis], 0, *indices.shape[axis + 1 :]), x.ndim)
        key[axis] = indices
        return [Tensor(x[tuple(key)])]

    def _axis(self, op: OpDesc, inputs: Known) -> int:
        guards.arity(op, inputs, 2)
        given = descs(op)
        x, indices = ranked(given[0]), index_shape(given[1])
        axis = guards.axis(op.get_int("axis", 0), len(x))
        if len(x) != len(indices):
            raise NotChanged(f"the indices must have rank {len(x)}, got {len(indices)}")
        for other, (dim, wanted) in enumerate(zip(x, indices, strict=True)):
            if other != axis and dim is not None and wanted is not None and wanted > dim:
                raise NotChanged(f"the indices {given[1]} exceed {given[0]} on axis {other}")
        return axis


def _positions(dims: tuple[int, ...], rank: int) -> list[Array]:
    """For each dim, its positions, laid along that axis of an array of this rank."""
    return [np.arange(dim)[(..., *(None,) * (rank - 1 - axis))] for axis, dim in enumerate(dims)]
