"""Ops that reorder dims."""

from collections.abc import Sequence

from gekernel_core import Kernel, NotChanged, OpDesc, Tensor, TensorDesc, guards
from gekernel_layout._checks import agreed, source


class _Reorder(Kernel):
    """Output dim i is input dim `order[i]`."""

    dtypes = "any"
    moved_inputs = slice(0, 1)
    input_count = 1

    def order(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[int]:
        raise NotImplementedError

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        order, shape = self._checked(op, inputs)
        return [agreed(op, TensorDesc(op.input_desc(0).dtype, [shape[axis] for axis in order]))]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        order, _ = self._checked(op, inputs)
        result = Tensor(inputs[0].array.transpose(order))
        if op.outputs is not None:
            agreed(op, result.desc)
        return [result]

    def can_bypass(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> bool:
        order, shape = self._checked(op, inputs)
        wide = [axis for axis in order if shape[axis] != 1]
        return wide == sorted(wide)

    def _checked(
        self, op: OpDesc, inputs: Sequence[Tensor | None]
    ) -> tuple[list[int], Sequence[int | None]]:
        """The permutation and the input's shape."""
        x = source(op, inputs, self.input_count)
        order = self.order(op, inputs)
        shape = (None,) * len(order) if x.shape is None else x.shape
        if sorted(order) != list(range(len(shape))):
            raise NotChanged(f"{order} is not a permutation of the axes of {x}")
        return order, shape


class Permute(_Reorder):
    """A transpose by the attr `order`, or else `perm`."""

    def order(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[int]:
        return op.get_ints("order" if "order" in op.attrs else "perm")


class Transpose(_Reorder):
    """A transpose by input 1."""

    input_count = 2

    def order(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[int]:
        return guards.ints(inputs[1], name="the permutation")
