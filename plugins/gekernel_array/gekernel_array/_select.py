"""Ops that choose or reorder elements without an index tensor."""

from collections.abc import Sequence

import numpy as np

from gekernel_array._common import Known, Shape, described, descs, ranked, storable
from gekernel_core import Dim, Kernel, NotChanged, OpDesc, Tensor, TensorDesc, guards


class SelectV2(Kernel):
    dtypes = "any"
    moved_inputs = slice(1, 3)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        shape = self._shape(op, inputs)
        return [described(descs(op)[1].dtype, shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        shape = self._shape(op, inputs)
        condition, a, b = inputs
        if 0 in shape:
            storable(shape, a.array.dtype)
        return [Tensor(np.where(condition.array, a.array, b.array))]

    def compute_dim(self, op: OpDesc, elements: Sequence[int | Dim]) -> int | Dim | None:
        return Dim.select(*elements) if len(elements) == 3 else None

    def _shape(self, op: OpDesc, inputs: Known) -> Shape:
        guards.arity(op, inputs, 3)
        condition, a, b = descs(op)
        if condition.dtype.kind != "b":
            raise NotChanged(f"the condition must be bool, got {condition.dtype}")
        if a.dtype != b.dtype:
            raise NotChanged(f"the choices must share a dtype, got {a.dtype} and {b.dtype}")
        return guards.broadcast(guards.broadcast(ranked(condition), ranked(a)), ranked(b))


class ReverseV2(Kernel):
    dtypes = "any"
    moved_inputs = slice(0, 1)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        guards.arity(op, inputs, 2)
        x = descs(op)[0]
        return [described(x.dtype, x.shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        guards.arity(op, inputs, 2)
        x = inputs[0].array
        axes = guards.axes(inputs[1], x.ndim)
        return [Tensor(np.flip(x, axes) if axes else x)]


class ListDiff(Kernel):
    dtypes = "any"

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        guards.arity(op, inputs, 2, outputs=2)
        x, y = descs(op)
        guards.rank(x, 1, name="x")
        guards.rank(y, 1, name="y")
        positions = TensorDesc(op.get_dtype("out_idx", np.int32), (None,))
        guards.dtype(positions, "int32", "int64", name="out_idx")
        return [described(guards.same_dtype((x, y)), (None,)), positions]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        index_dtype = self.infer(op, inputs)[1].dtype
        x, y = inputs[0].array, inputs[1].array
        if x.dtype.hasobject:  # np.isin would compare every pair.
            unwanted = set(y)
            kept = np.array([element not in unwanted for element in x], bool)
        else:
            kept = np.isin(x, y, invert=True)
        return [Tensor(x[kept]), Tensor(kept.nonzero()[0].astype(index_dtype, copy=False))]
