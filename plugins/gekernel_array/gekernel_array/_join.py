"""Ops that join tensors along an axis or take them apart."""

from collections.abc import Sequence

import numpy as np

from gekernel_array._common import Known, Shape, described, descs, merged, ranked, storable
from gekernel_core import Kernel, NotChanged, OpDesc, ParamInvalid, Tensor, TensorDesc, guards

# An empty or zero-stride tensor can have more slices than there is memory to describe.
_MAX_UNPACKED = 2**16


class ConcatV2(Kernel):
    dtypes = "any"
    moved_inputs = slice(0, -1)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        _, shape = self._plan(op, inputs)
        return [described(descs(op)[0].dtype, shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        axis, shape = self._plan(op, inputs)
        parts = [part.array for part in inputs[:-1]]
        if 0 in shape:
            storable(shape, parts[0].dtype)
        return [Tensor(np.concatenate(parts, axis))]

    def can_bypass(self, op: OpDesc, inputs: Known) -> bool:
        guards.arity(op, inputs, 2, optional=None)
        guards.same_dtype(descs(op)[:-1])
        return True  # Equal descriptions leave no room for an element of another part.

    def _plan(self, op: OpDesc, inputs: Known) -> tuple[int, Shape]:
        guards.arity(op, inputs, 2, optional=None)
        if "N" in op.attrs and op.get_int("N") < 2:
            raise NotChanged(f"the attr 'N' must be 2 or more, got {op.attrs['N']}")
        parts = descs(op)[:-1]
        first = ranked(parts[0])
        axis = guards.axis(inputs[-1], len(first))
        others = first[:axis] + first[axis + 1 :]
        length = first[axis]
        for part in parts[1:]:
            shape = ranked(part)
            if part.dtype != parts[0].dtype or len(shape) != len(first):
                raise NotChanged(f"the parts must share dtype and rank, got {parts[0]} and {part}")
            if others:
                others = merged(others, shape[:axis] + shape[axis + 1 :], "the parts' other dims")
            dim = shape[axis]
            length = None if length is None or dim is None else length + dim
        return axis, (*others[:axis], length, *others[axis:])


class ConcatOffset(Kernel):
    dtypes = "int32, int64"

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        count = len(inputs) - 1
        guards.arity(op, inputs, 2, optional=None, outputs=count)
        if op.get_int("N") != count:
            raise NotChanged(f"the attr 'N' is {op.attrs['N']}, but there are {count} shapes")
        shapes = descs(op)[1:]
        guards.same_dtype(shapes)
        dtype = guards.dtype(shapes[0], "int32", "int64", name="a shape")
        length: Shape = (None,)
        for shape in shapes:
            length = merged(ranked(shape), length, "the sizes of the shape vectors")
        return [described(dtype, length)] * count

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        dtype = self.infer(op, inputs)[0].dtype
        shapes = [guards.shape(shape) for shape in inputs[1:]]
        first = shapes[0]
        axis = guards.axis(inputs[0], len(first))
        offsets = np.zeros((len(shapes), len(first)), dtype)
        start = 0
        for row, shape in enumerate(shapes):
            if shape[:axis] != first[:axis] or shape[axis + 1 :] != first[axis + 1 :]:
                raise NotChanged(f"{list(first)} and {list(shape)} differ outside axis {axis}")
            if start >> (8 * dtype.itemsize - 1):
                raise NotChanged(f"the offset {start} overflows {dtype}")
            offsets[row, axis] = start
            start += shape[axis]
        return [Tensor(offset) for offset in offsets]


class Pack(Kernel):
    dtypes = "any"
    moved_inputs = slice(None)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        _, shape = self._plan(op, inputs)
        return [described(descs(op)[0].dtype, shape)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        axis, shape = self._plan(op, inputs)
        storable(shape, inputs[0].array.dtype)
        new_axis = (slice(None),) * axis + (None,)
        parts = [part.array[new_axis] for part in inputs]
        return [Tensor(parts[0] if len(parts) == 1 else np.concatenate(parts, axis))]

    def _plan(self, op: OpDesc, inputs: Known) -> tuple[int, Shape]:
        guards.arity(op, inputs, 1, optional=None)
        parts = descs(op)
        if op.get_int("N", len(parts)) != len(parts):
            raise NotChanged(f"the attr 'N' is {op.attrs['N']}, but there are {len(parts)} inputs")
        guards.same_dtype(parts)
        shape = ranked(parts[0])
        for part in parts:
            if part.shape != shape:
                shape = merged(shape, ranked(part), "the inputs' shapes")
        axis = guards.axis(op.get_int("axis", 0), len(shape) + 1)
        return axis, (*shape[:axis], len(parts), *shape[axis:])


class Unpack(Kernel):
    dtypes = "any"
    moved_inputs = slice(0, 1)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        axis, count, shape = self._plan(op, inputs)
        return [described(descs(op)[0].dtype, shape[:axis] + shape[axis + 1 :])] * count

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        axis, count, _ = self._plan(op, inputs)
        x = inputs[0].array
        slices = x.transpose(axis, *range(axis), *range(axis + 1, x.ndim))
        return [Tensor(slices[position, ...]) for position in range(count)]

    def _plan(self, op: OpDesc, inputs: Known) -> tuple[int, int, Shape]:
        guards.arity(op, inputs, 1, outputs=None)
        shape = ranked(descs(op)[0])
        axis = guards.axis(op.get_int("axis", 0), len(shape))
        count = op.get_int("num", shape[axis])
        if shape[axis] not in (count, None):
            raise ParamInvalid(f"the attr 'num' is {count}, but axis {axis} has {shape[axis]}")
        if not 0 < count <= _MAX_UNPACKED:
            raise NotChanged(f"unpacks into 1 to {_MAX_UNPACKED} outputs, not {count}")
        _require_outputs(op, count)
        return axis, count, shape


class SplitV(Kernel):
    dtypes = "any"
    moved_inputs = slice(0, 1)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        axis, sizes = self._plan(op, inputs)
        x = descs(op)[0]
        shape = ranked(x)
        return [described(x.dtype, (*shape[:axis], size, *shape[axis + 1 :])) for size in sizes]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        axis, sizes = self._plan(op, inputs)
        x, before = inputs[0].array, (slice(None),) * axis
        parts, start = [], 0
        for size in sizes:
            stop = start + (size or 0)
            parts.append(Tensor(x[(*before, slice(start, stop))]))
            start = stop
        return parts

    def can_bypass(self, op: OpDesc, inputs: Known) -> bool:
        guards.arity(op, inputs, 3)
        return op.outputs is not None or descs(op)[1].shape == (1,)

    def _plan(self, op: OpDesc, inputs: Known) -> tuple[int, Sequence[int | None]]:
        guards.arity(op, inputs, 3, outputs=None)
        shape = ranked(descs(op)[0])
        axis = guards.axis(inputs[2], len(shape))
        sizes, dim = guards.ints(inputs[1], name="size_splits"), shape[axis]
        open_ended = sizes.count(-1)
        if not sizes or min(sizes) < -1 or open_ended > 1:
            raise NotChanged(f"size_splits must be sizes and at most one -1, got {sizes}")
        _require_outputs(op, len(sizes))
        rest = None if dim is None else dim - sum(sizes) - open_ended
        if rest is not None and (rest < 0 or (rest and not open_ended)):
            raise NotChanged(f"size_splits {sizes} do not add up to the dim, {dim}")
        return axis, [rest if size == -1 else size for size in sizes]


def _require_outputs(op: OpDesc, count: int) -> None:
    if op.outputs is not None and len(op.outputs) != count:
        raise NotChanged(f"has {count} output(s), but the op describes {len(op.outputs)}")
