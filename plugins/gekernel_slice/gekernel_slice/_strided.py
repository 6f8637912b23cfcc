"""TensorFlow's StridedSlice, which is Python's `x[...]` spelt in vectors and bit masks."""

from collections.abc import Sequence
from typing import TypeAlias

from gekernel_core import Kernel, NotChanged, OpDesc, Tensor, TensorDesc, guards

# One entry for each input dim, and None for each new axis.
_Index: TypeAlias = list[slice | int | None]

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_WHOLE = slice(None)


class StridedSlice(Kernel):
    """`x[begin:end:strides]`. Bit i of a mask changes what entry i of the vectors means."""

    dtypes = "any"
    moved_inputs = slice(0, 1)

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        _, shape = _resolve(op, inputs)
        x = op.input_desc(0)
        return [TensorDesc(x.dtype, shape, x.format)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        index, shape = _resolve(op, inputs)
        x = inputs[0]
        try:
            return [Tensor(x.array[*index, ...], x.format)]
        except IndexError as error:
            raise NotChanged(f"numpy cannot hold the shape {shape}: {error}") from None

    def can_bypass(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> bool:
        # Going forwards keeps the order, so as many elements are the same elements.
        guards.arity(op, inputs, 4)
        return all(stride > 0 for stride in guards.ints(inputs[3], name="the strides"))


def _resolve(op: OpDesc, inputs: Sequence[Tensor | None]) -> tuple[_Index, list[int | None]]:
    """The numpy index and the shape that it gives."""
    guards.arity(op, inputs, 4)
    x = op.input_desc(0)
    if x.shape is None:
        raise NotChanged("the rank of the input is unknown")
    index = _index(op, inputs, len(x.shape))
    shape: list[int | None] = []
    dims = iter(x.shape)
    for entry in index:
        if entry is None:
            shape.append(1)
            continue
        dim = next(dims)
        if isinstance(entry, slice):
            shape.append(None if dim is None else len(range(dim)[entry]))
        elif dim is not None and not -dim <= entry < dim:
            raise NotChanged(f"the index {entry} is out of range for a dim of {dim}")
    return index, shape


def _index(op: OpDesc, inputs: Sequence[Tensor | None], rank: int) -> _Index:
    begin = guards.ints(inputs[1], name="begin")
    end = guards.ints(inputs[2], name="end")
    strides = guards.ints(inputs[3], name="the strides")
    if not len(begin) == len(end) == len(strides):
        raise NotChanged(f"begin, end and strides differ in length: {begin}, {end}, {strides}")
    open_begin, open_end, ellipsis, new_axis, shrink = [
        op.get_int(name) if name in op.attrs else 0 for name in _MASKS
    ]
    if ellipsis & (ellipsis - 1):
        raise NotChanged(f"the attr 'ellipsis_mask' may have one bit set, got {ellipsis:#b}")
    index: _Index = []
    gap = len(begin)  # Where the dims go that no entry names: at the ellipsis, or else last.
    unnamed = rank
    for position, stride in enumerate(strides):
        bit = 1 << position
        if ellipsis & bit:
            gap = position
            continue
        if new_axis & bit:
            index.append(None)
            continue
        if stride == 0 or (stride < 0 and shrink & bit):
            raise NotChanged(f"entry {position} cannot have a stride of {stride}")
        unnamed -= 1
        if shrink & bit:
            index.append(begin[position])
        else:
            first = None if open_begin & bit else begin[position]
            index.append(slice(first, None if open_end & bit else end[position], stride))
    if unnamed < 0:
        raise NotChanged(f"slices {rank - unnamed} dims of an input of rank {rank}")
    index[gap:gap] = [_WHOLE] * unnamed
    return index
