"""Ops that pass a tensor on or repeat it."""

from collections.abc import Sequence

import numpy as np

from gekernel_array._common import (
    Array,
    Known,
    Shape,
    described,
    descs,
    ranked,
    storable,
    unknown_dims,
    zero,
)
from gekernel_core import Kernel, NotChanged, OpDesc, ParamInvalid, Tensor, TensorDesc, guards


class Identity(Kernel):
    dtypes = "any"
    moved_inputs = slice(0, 1)

    def __init__(self, *, can_be_fed: bool = False) -> None:
        self._can_be_fed = can_be_fed

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        guards.arity(op, inputs, 1)
        return [descs(op)[0]]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        guards.arity(op, inputs, 1)
        return [inputs[0]]

    def can_bypass(self, op: OpDesc, inputs: Known) -> bool:
        guards.arity(op, inputs, 1)
        if self._can_be_fed:
            raise NotChanged("the node can be fed another value")
        return True


class Fill(Kernel):
    dtypes = "any"
    moved_inputs = slice(1, 2)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        return [described(shape=self._shape(op, inputs), dtype=descs(op)[1].dtype)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [_spread(shape=self._shape(op, inputs), x=inputs[1].array)]

    def _shape(self, op: OpDesc, inputs: Known) -> Shape:
        guards.arity(op, inputs, 2)
        if descs(op)[1].shape:
            raise NotChanged(f"the value must be a scalar, got {descs(op)[1]}")
        guards.dtype(descs(op)[0], "int", "uint", name="dims", error=ParamInvalid)
        return _spelled(op, inputs, 0, ParamInvalid)


class Empty(Kernel):
    dtypes = "any"

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        guards.arity(op, inputs, 1)
        shape = _spelled(op, inputs, 0, ParamInvalid)
        output = op.output_desc()
        return [described(output.dtype if output else op.get_dtype("dtype"), shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        (output,) = self.infer(op, inputs)
        return [_spread(zero(output.dtype), ranked(output))]


class BroadcastTo(Kernel):
    dtypes = "any"
    moved_inputs = slice(0, 1)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        return [described(shape=self._shape(op, inputs), dtype=descs(op)[0].dtype)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [_spread(shape=self._shape(op, inputs), x=inputs[0].array)]

    def can_bypass(self, op: OpDesc, inputs: Known) -> bool:
        guards.arity(op, inputs, 2)
        return True

    def _shape(self, op: OpDesc, inputs: Known) -> Shape:
        guards.arity(op, inputs, 2)
        source, target = descs(op)[0].shape or (), _spelled(op, inputs, 1, NotChanged)
        dims = list(target)
        for axis, dim in enumerate(source, len(target) - len(source)):
            if axis >= 0 and (dim == 1 or dim is None):
                continue
            if axis < 0 or dims[axis] not in (dim, None):
                raise NotChanged(f"the shape {list(source)} does not broadcast to {list(target)}")
            dims[axis] = dim
        return tuple(dims)


class Tile(Kernel):
    dtypes = "any"
    moved_inputs = slice(0, 1)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        return [described(shape=self._shape(op, inputs), dtype=descs(op)[0].dtype)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        dims = self._shape(op, inputs)
        x = inputs[0].array
        shape = storable(dims, x.dtype)
        if shape == x.shape:
            return [Tensor(x)]
        if 0 in shape:  # np.tile would repeat along the other axes first.
            return [Tensor(np.empty(shape, x.dtype))]
        return [Tensor(np.tile(x, inputs[1].array.tolist()))]

    def can_bypass(self, op: OpDesc, inputs: Known) -> bool:
        guards.arity(op, inputs, 2)
        return True

    def _shape(self, op: OpDesc, inputs: Known) -> Shape:
        guards.arity(op, inputs, 2)
        shape = ranked(descs(op)[0])
        if inputs[1] is None:
            return (None,) * len(shape)
        multiples = guards.shape(inputs[1], name="multiples")
        if len(multiples) != len(shape):
            raise NotChanged(
                f"needs {len(shape)} multiples, one for each dim, got {len(multiples)}"
            )
        return tuple([dim and dim * n for dim, n in zip(shape, multiples, strict=True)])


def _spelled(
    op: OpDesc, inputs: Known, position: int, if_negative: type[NotChanged] | type[ParamInvalid]
) -> Shape:
    if (vector := inputs[position]) is None:
        return unknown_dims(descs(op)[position])
    dims = guards.ints(vector, name="the shape")
    if dims and min(dims) < 0:
        raise if_negative(f"the shape has a negative dim: {dims}")
    return tuple(dims)


def _spread(x: Array, shape: Shape) -> Tensor:
    return Tensor(np.broadcast_to(x, storable(shape, x.dtype)))
