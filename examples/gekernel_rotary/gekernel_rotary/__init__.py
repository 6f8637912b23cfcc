"""A gekernel kernel for com.example::RotaryTable."""

from collections.abc import Sequence

import numpy as np

from gekernel_core import (
    Kernel,
    OpDesc,
    ParamInvalid,
    RegisterKernel,
    Tensor,
    TensorDesc,
    guards,
    hookimpl,
)

__all__ = ["RotaryTable"]


class RotaryTable(Kernel):
    """The cosines and the sines of a rotary position embedding, each float32[length, dim].

    Columns `i` and `i + dim / 2` of row `p` belong to the angle `p / base ** (2 * i / dim)`.
    """

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        return [TensorDesc(np.float32, _shape(op, inputs))] * 2

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        length, dim = _shape(op, inputs)
        base = op.get_float("base", 10_000.0)
        if not base >= 1:
            raise ParamInvalid(f"the attr 'base' must be at least 1, got {base}")
        # In float64: float32 would lose the phase of late positions.
        angles = np.outer(np.arange(length), base ** -(np.arange(0, dim, 2) / dim))
        return [Tensor(np.tile(wave(angles).astype(np.float32), 2)) for wave in (np.cos, np.sin)]


def _shape(op: OpDesc, inputs: Sequence[Tensor | None]) -> tuple[int | None, int]:
    """The width is known even where the length is not."""
    guards.arity(op, inputs, 1, outputs=2)
    guards.rank(op.input_desc(0), 0, name="the length")
    dim = op.get_int("dim")
    if dim <= 0 or dim % 2:
        raise ParamInvalid(f"the attr 'dim' must be even and positive, got {dim}")
    if inputs[0] is None:
        return None, dim
    (length,) = guards.shape(inputs[0], name="the length")
    return length, dim


@hookimpl
def gekernel_register_kernels(register: RegisterKernel) -> None:
    register("RotaryTable", RotaryTable(), domain="com.example", versions=1)
