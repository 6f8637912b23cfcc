"""Ops that report on their inputs' shapes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from gekernel_core import Kernel, NotChanged, OpDesc, Tensor, TensorDesc, guards

_INT32 = np.dtype(np.int32)


class _Measure(Kernel):
    """One integer output for each input, from its description alone."""

    dtypes = "any"

    def measure(self, x: TensorDesc) -> int | Sequence[int]:
        """The output's value."""
        raise NotImplementedError

    def output_shape(self, x: TensorDesc) -> tuple[int | None, ...]:
        return ()

    def count(self, op: OpDesc, inputs: Sequence[Tensor | TensorDesc | None]) -> int:
        """The number of inputs, and so of outputs."""
        guards.arity(op, inputs, 1)
        return 1

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        return [
            TensorDesc(_output_dtype(op, i), self.output_shape(op.input_desc(i)))
            for i in range(self.count(op, inputs))
        ]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        return self._outputs(op, self.count(op, inputs))

    def compute_from_descs(self, op: OpDesc) -> list[Tensor]:
        return self._outputs(op, self.count(op, op.inputs or ()))

    def _outputs(self, op: OpDesc, count: int) -> list[Tensor]:
        outputs = []
        for position in range(count):
            dtype = _output_dtype(op, position)
            value = self.measure(op.input_desc(position))
            largest = value if isinstance(value, int) else max(value, default=0)
            if largest >> (8 * dtype.itemsize - (dtype.kind == "i")):
                raise NotChanged(f"{value} does not fit {dtype}")
            outputs.append(Tensor(np.array(value, dtype)))
        return outputs


class Shape(_Measure):
    """The dims, as a vector."""

    def measure(self, x: TensorDesc) -> Sequence[int]:
        return _static_shape(x)

    def output_shape(self, x: TensorDesc) -> tuple[int | None, ...]:
        return (None if x.shape is None else len(x.shape),)


class ShapeN(Shape):
    """The dims of every input, or of none."""

    def count(self, op: OpDesc, inputs: Sequence[Tensor | TensorDesc | None]) -> int:
        guards.arity(op, inputs, 1, optional=None, outputs=len(inputs))
        return len(inputs)


class Size(_Measure):
    """The number of elements."""

    def measure(self, x: TensorDesc) -> int:
        return prod(_static_shape(x))


class Rank(_Measure):
    """The number of dims, which may themselves be unknown."""

    def measure(self, x: TensorDesc) -> int:
        return guards.rank(x)


def _static_shape(x: TensorDesc) -> tuple[int, ...]:
    if (shape := x.static_shape) is None:
        raise NotChanged(f"the shape of {x} is not fully known")
    return shape


def _output_dtype(op: OpDesc, position: int) -> np.dtype[Any]:
    if (y := op.output_desc(position)) is not None:
        dtype = y.dtype
    else:
        dtype = op.get_dtype("dtype") if "dtype" in op.attrs else _INT32
    if dtype.kind not in "iu":
        raise NotChanged(f"the output must have an integer dtype, got {dtype}")
    return dtype
