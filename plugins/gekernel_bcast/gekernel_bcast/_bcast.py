"""Ops on two shapes, given as vectors, that broadcast against each other."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from gekernel_core import Kernel, OpDesc, ParamInvalid, Tensor, TensorDesc, guards

_Dims: TypeAlias = Sequence[int | None]

_VECTORS = {np.dtype(name): TensorDesc(name, (None,)) for name in ("int32", "int64")}


class _OnTwoShapes(Kernel):
    """Each output is a vector, in its description's dtype or else the first input's."""

    dtypes = "int32, int64"
    output_count = 1

    def answer(self, x1: _Dims, x2: _Dims, common: _Dims) -> list[_Dims]:
        """The outputs' elements, given the two shapes and the one that they broadcast to."""
        raise NotImplementedError

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        # No output is longer than the inputs, so the registry needs no length to admit them.
        return [_VECTORS[dtype] for dtype in self._output_dtypes(op, inputs)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        dtypes = self._output_dtypes(op, inputs)
        x1 = guards.shape(inputs[0], name="x1", error=ParamInvalid)
        x2 = guards.shape(inputs[1], name="x2", error=ParamInvalid)
        vectors = self.answer(x1, x2, guards.broadcast(x1, x2, error=ParamInvalid))
        if dtypes[0].itemsize == 4 and any(dim and dim >= 2**31 for dim in vectors[0]):
            raise ParamInvalid(f"{list(vectors[0])} does not fit {dtypes[0]}")
        return list(map(Tensor, map(np.array, vectors, dtypes)))

    def _output_dtypes(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[np.dtype[Any]]:
        guards.arity(op, inputs, 2, outputs=self.output_count)
        dtype = op.input_desc(0).dtype
        for desc in (*(op.inputs or ()), *(op.outputs or ())):
            if desc is not None and desc.dtype not in _VECTORS:
                raise ParamInvalid(f"inputs and outputs must be int32 or int64, got {desc.dtype}")
        if op.outputs is None:
            return [dtype] * self.output_count
        return [dtype if y is None else y.dtype for y in op.outputs]


class BroadcastArgs(_OnTwoShapes):
    """The shape that both broadcast to."""

    def answer(self, x1: _Dims, x2: _Dims, common: _Dims) -> list[_Dims]:
        return [common]


class BroadcastGradientArgs(_OnTwoShapes):
    """For each operand, the axes to sum its gradient over: those where its padded dim is 1."""

    output_count = 2

    def answer(self, x1: _Dims, x2: _Dims, common: _Dims) -> list[_Dims]:
        return [_axes_of_one(x1, len(common)), _axes_of_one(x2, len(common))]


def _axes_of_one(shape: _Dims, rank: int) -> list[int]:
    padding = rank - len(shape)
    return [*range(padding), *[axis for axis, dim in enumerate(shape, padding) if dim == 1]]
