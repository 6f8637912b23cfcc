"""Ops that put the same elements, in the same order, under another shape."""

from collections.abc import Sequence
from math import prod
from typing import TypeAlias

from gekernel_core import (
    Format,
    Kernel,
    NotChanged,
    OpDesc,
    ParamInvalid,
    Tensor,
    TensorDesc,
    guards,
)

_Dims: TypeAlias = Sequence[int | None]


class _Relabel(Kernel):
    """The shape is the output description's if that is fully known, else `derive`'s."""

    dtypes = "any"
    moved_inputs = slice(0, 1)
    input_count = 1

    def derive(self, op: OpDesc, x: TensorDesc, inputs: Sequence[Tensor | None]) -> _Dims:
        """The output's shape according to the attrs and the inputs."""
        raise NotImplementedError

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        shape = self._shape(op, inputs)
        return [TensorDesc(op.input_desc(0).dtype, shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        shape = self._shape(op, inputs)
        try:
            return [Tensor(inputs[0].array.reshape(shape))]
        except ValueError as error:
            raise NotChanged(f"numpy cannot hold the shape {list(shape)}: {error}") from None

    def can_bypass(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> bool:
        guards.arity(op, inputs, self.input_count)
        if None in inputs[1:]:
            raise NotChanged("input 1 is not constant")
        layout = op.input_desc(0).format
        if layout in (Format.NC1HWC0, Format.FRACTAL_Z):
            raise NotChanged(f"the input has the packed format {layout.name}")
        return True

    def _shape(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> _Dims:
        guards.arity(op, inputs, self.input_count)
        x = op.input_desc(0)
        if (y := op.output_desc()) is not None:
            if y.dtype != x.dtype:
                raise NotChanged(f"cannot turn {x.dtype} into {y.dtype}")
            if (shape := y.static_shape) is not None:
                if (source := x.static_shape) is not None and prod(source) != prod(shape):
                    raise _mismatch(source, shape)
                return shape
        return self.derive(op, x, inputs)


class Reshape(_Relabel):
    """`x` under the shape in input 1, where one -1 stands for the rest and 0 is a plain zero."""

    input_count = 2

    def derive(self, op: OpDesc, x: TensorDesc, inputs: Sequence[Tensor | None]) -> _Dims:
        wanted = guards.ints(inputs[1], name="the shape", error=ParamInvalid)
        open_dims = wanted.count(-1)
        if open_dims > 1 or (wanted and min(wanted) < -1):
            raise ParamInvalid(f"the shape may have one -1 and no other negative dim: {wanted}")
        if (source := x.static_shape) is None:
            return [None if dim == -1 else dim for dim in wanted]
        shape = wanted
        if open_dims:
            # With a 0 in the shape any size would fit; as in TensorFlow, the other dims decide.
            total = prod(filter(None, source)) if 0 in wanted else prod(source)
            rest = total // -prod(filter(None, wanted))
            shape = [rest if dim == -1 else dim for dim in wanted]
        if prod(shape) != prod(source):
            raise _mismatch(source, wanted)
        return shape


class Squeeze(_Relabel):
    """`x` without the dims of 1 that the attr `axis` lists, or without all if it lists none."""

    def derive(self, op: OpDesc, x: TensorDesc, inputs: Sequence[Tensor | None]) -> _Dims:
        shape = _ranked(x)
        listed = op.get_ints("axis", ())
        if not listed:
            if None in shape:
                raise NotChanged(f"cannot tell which dims of {x} are 1")
            return [dim for dim in shape if dim != 1]
        axes = {guards.axis(axis, len(shape)) for axis in listed}
        for axis in axes:
            if shape[axis] not in (1, None):
                raise NotChanged(f"dim {axis} of {x} is not 1")
        return [dim for axis, dim in enumerate(shape) if axis not in axes]


class Unsqueeze(_Relabel):
    """`x` with a dim of 1 at each output position in the attr `axes`."""

    def derive(self, op: OpDesc, x: TensorDesc, inputs: Sequence[Tensor | None]) -> _Dims:
        shape = _ranked(x)
        listed = op.get_ints("axes")
        for axis in sorted(guards.axes(listed, len(shape) + len(listed))):
            shape.insert(axis, 1)
        return shape


class ExpandDims(_Relabel):
    """`x` with a dim of 1 at the output position in input 1."""

    input_count = 2

    def derive(self, op: OpDesc, x: TensorDesc, inputs: Sequence[Tensor | None]) -> _Dims:
        shape = _ranked(x)
        shape.insert(guards.axis(inputs[1], len(shape) + 1), 1)
        return shape


def _ranked(x: TensorDesc) -> list[int | None]:
    if x.shape is None:
        raise NotChanged("the rank of the input is unknown")
    return list(x.shape)


def _mismatch(source: Sequence[int], shape: Sequence[int]) -> ParamInvalid:
    return ParamInvalid(f"the {prod(source)} elements of {list(source)} do not fit {list(shape)}")
