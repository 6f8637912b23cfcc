"""Kernels for gekernel that fold the rarer ONNX ops through onnx.reference."""

from collections.abc import Sequence

from gekernel_core import Kernel, OpDesc, RegisterKernel, Tensor, hookimpl
from gekernel_onnx_reference._table import rows

__all__: list[str] = []


class _Reference(Kernel):
    """Has the library compute an op, within the limits that the op's rule sets."""

    def __init__(self, dtypes: str) -> None:
        self.dtypes = dtypes

    def estimate_cost(self, op: OpDesc, inputs: Sequence[Tensor]) -> float:
        from gekernel_onnx_reference._evaluate import cost

        return cost(op, inputs, self.dtypes)

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        from gekernel_onnx_reference._evaluate import evaluate

        return evaluate(op, inputs, self.dtypes)


@hookimpl
def gekernel_register_kernels(register: RegisterKernel) -> None:
    for domain, op_type, dtypes, versions in rows():
        register(op_type, _Reference(dtypes), domain=domain, versions=versions)
