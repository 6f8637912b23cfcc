"""The Cast kernel: its checks and its descriptions."""

from collections.abc import Sequence

from gekernel_cast._convert import DType, convert, integer_range
from gekernel_core import Dim, Kernel, NotChanged, OpDesc, ParamInvalid, Tensor, TensorDesc, guards


class Cast(Kernel):
    """`x` in the output description's dtype, or else that of the attr `dst_type`."""

    dtypes = "bool, int, uint, float, float8/6/4, int4/2, complex"

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        x = _source(op, inputs)
        return [TensorDesc(_target(op), x.shape, x.format)]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        x = _source(op, inputs)
        saturate = "saturate" in op.attrs and op.get_bool("saturate")
        return [Tensor(convert(inputs[0].array, _target(op), saturate), x.format)]

    def can_bypass(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> bool:
        guards.arity(op, inputs, 1, error=ParamInvalid)
        return True

    def compute_dim(self, op: OpDesc, elements: Sequence[int | Dim]) -> int | Dim | None:
        if len(elements) != 1:
            raise ParamInvalid(f"takes 1 input, got {len(elements)}")
        (x,) = elements
        target = _target(op)
        if target.kind == "b":
            low, high = Dim.bounds(x)
            return x if low >= 0 and high <= 1 else 1 - Dim.equal(x, 0)
        had, has = integer_range(op.input_desc(0).dtype), integer_range(target)
        if had is None or has is None:
            return None
        low, high = Dim.bounds(x)
        fits = max(low, had[0]) >= has[0] and min(high, had[1]) <= has[1]
        # Sizes are taken to fit an int32. The folder tells them from data, which may wrap.
        return x if fits or (target == "int32" and has[0] <= low <= has[1]) else None


def _target(op: OpDesc) -> DType:
    y = op.output_desc()
    return op.get_dtype("dst_type") if y is None else y.dtype


def _source(op: OpDesc, inputs: Sequence[Tensor | None]) -> TensorDesc:
    """The input's description, if the output's differs from it in the dtype alone."""
    guards.arity(op, inputs, 1, error=ParamInvalid)
    x, y = op.input_desc(0), op.output_desc()
    if y is not None and (x.format is not y.format or _conflict(x.shape, y.shape)):
        raise NotChanged(f"a cast keeps the shape and the format, but the op turns {x} into {y}")
    return x


def _conflict(a: Sequence[int | None] | None, b: Sequence[int | None] | None) -> bool:
    if a is None or b is None or a == b:
        return False
    return len(a) != len(b) or any(
        m != n and m is not None and n is not None for m, n in zip(a, b, strict=True)
    )
