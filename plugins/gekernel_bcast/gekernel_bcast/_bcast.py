"""Ops on two shapes, given as vectors, that broadcast against each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gekernel_core import Kernel, OpDesc, ParamInvalid, Tensor, TensorDesc, guards

_VECTORS = {np.dtype(name): TensorDesc(name, (None,)) for name in ("int32", "int64")}


class _OnTwoShapes(Kernel):
    """Each output is a vector, in its description's dtype or else the first input's."""

    dtypes = "int32, int64"
    output_count = 1

    def answer(self, first: list[int], second: list[int]) -> list[list[int]]:
        """The outputs' elements, given two compatible shapes of one rank."""
        raise NotImplementedError

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        # No output is longer than the inputs, so the registry needs no length to admit them.
        return [_VECTORS[dtype] for dtype in self._output_dtypes(op, inputs)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        dtypes = self._output_dtypes(op, inputs)
        vectors = self.answer(*_aligned(inputs))
        try:
            return list(map(Tensor, map(np.array, vectors, dtypes)))
        except OverflowError:
            raise ParamInvalid(f"{vectors[0]} does not fit {dtypes[0]}") from None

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

    def answer(self, first: list[int], second: list[int]) -> list[list[int]]:
        return [[b if a == 1 else a for a, b in zip(first, second, strict=True)]]


class BroadcastGradientArgs(_OnTwoShapes):
    """For each operand, the axes to sum its gradient over: those where its padded dim is 1."""

    output_count = 2

    def answer(self, first: list[int], second: list[int]) -> list[list[int]]:
        return [[axis for axis, dim in enumerate(shape) if dim == 1] for shape in (first, second)]


def _aligned(inputs: Sequence[Tensor]) -> tuple[list[int], list[int]]:
    """Both shapes, the shorter padded with leading ones."""
    x1 = guards.shape(inputs[0], name="x1", error=ParamInvalid)
    x2 = guards.shape(inputs[1], name="x2", error=ParamInvalid)
    first = [*(1,) * (len(x2) - len(x1)), *x1]
    second = [*(1,) * (len(x1) - len(x2)), *x2]
    for a, b in zip(first, second, strict=True):
        if a != b and a != 1 and b != 1:
            raise ParamInvalid(f"the shapes {list(x1)} and {list(x2)} do not broadcast")
    return first, second
