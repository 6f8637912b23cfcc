"""A box out of a tensor, given by its corner and its size."""

from collections.abc import Sequence
from types import EllipsisType

from gekernel_core import Kernel, NotChanged, OpDesc, Tensor, TensorDesc, guards


class _Box(Kernel):
    """A size of -1 reaches to the end. Nothing wraps and nothing is clamped."""

    dtypes = "any"
    moved_inputs = slice(0, 1)
    overwrites_descs = True

    def box(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> tuple[list[int], list[int]]:
        """The offsets and the sizes."""
        raise NotImplementedError

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        offsets, sizes = self.box(op, inputs)
        x = op.input_desc(0)
        ranges = _ranges(x, offsets, sizes)
        extents = [None if each.stop is None else each.stop - each.start for each in ranges]
        return [TensorDesc(x.dtype, extents, x.format)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        offsets, sizes = self.box(op, inputs)
        x = inputs[0]
        index: tuple[slice | EllipsisType, ...] = (*_ranges(op.input_desc(0), offsets, sizes), ...)
        return [Tensor(x.array[index], x.format)]


class SliceD(_Box):
    """The box that the attrs `offsets` and `size` give."""

    def box(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> tuple[list[int], list[int]]:
        guards.arity(op, inputs, 1)
        return op.get_ints("offsets"), op.get_ints("size")

    def can_bypass(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> bool:
        return not any(self.box(op, inputs)[0])


class Slice(_Box):
    """The box that inputs 1 (offsets) and 2 (size) give."""

    def box(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> tuple[list[int], list[int]]:
        guards.arity(op, inputs, 3)
        return guards.ints(inputs[1], name="the offsets"), guards.ints(inputs[2], name="the size")

    def can_bypass(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> bool:
        # A box as large as the tensor fits in one place only, so the offsets need not be known.
        guards.arity(op, inputs, 3)
        return inputs[1] is None or not any(guards.ints(inputs[1], name="the offsets"))


def _ranges(x: TensorDesc, offsets: list[int], sizes: list[int]) -> list[slice]:
    """The box along each axis, if it lies within `x`. An unknown end is `None`."""
    shape = (None,) * len(offsets) if x.shape is None else x.shape
    if not len(shape) == len(offsets) == len(sizes):
        raise NotChanged(f"needs an offset and a size for each dim of {x}, got {offsets}, {sizes}")
    ranges = []
    for axis, dim in enumerate(shape):
        offset, size = offsets[axis], sizes[axis]
        if offset < 0 or size < -1 or (dim is not None and (offset > dim or offset + size > dim)):
            raise NotChanged(f"the offsets {offsets} and the size {sizes} do not lie within {x}")
        ranges.append(slice(offset, dim if size < 0 else offset + size))
    return ranges
