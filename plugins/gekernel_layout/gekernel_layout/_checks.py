"""The checks that the layout kernels share."""

from collections.abc import Sequence

from gekernel_core import NotChanged, OpDesc, ParamInvalid, Tensor, TensorDesc, guards


def source(op: OpDesc, inputs: Sequence[Tensor | None], count: int = 1) -> TensorDesc:
    """The description of input 0, of an op with `count` inputs."""
    if not inputs:
        raise ParamInvalid(f"takes {count} input(s), got 0")
    guards.arity(op, inputs, count)
    return op.input_desc(0)


def agreed(op: OpDesc, result: TensorDesc) -> TensorDesc:
    """`result`, unless the op's output description states another dtype or shape."""
    y = op.output_desc()
    if y is not None and (y.dtype != result.dtype or _conflict(y.shape, result.shape)):
        raise NotChanged(f"the result is {result}, but the op describes {y}")
    return result


def _conflict(a: Sequence[int | None] | None, b: Sequence[int | None] | None) -> bool:
    if a is None or b is None or a == b:
        return False
    return len(a) != len(b) or any(
        m != n and m is not None and n is not None for m, n in zip(a, b, strict=True)
    )
