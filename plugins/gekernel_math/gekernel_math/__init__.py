"""Elementwise, reduction and matrix kernels for gekernel."""

from gekernel_core import RegisterKernel, hookimpl
from gekernel_math._matmul import MatMul
from gekernel_math._reduce import REDUCTIONS
from gekernel_math._table import ELEMENTWISE

__all__: list[str] = []


@hookimpl
def gekernel_register_kernels(register: RegisterKernel) -> None:
    for op_type, kernel in {**ELEMENTWISE, **REDUCTIONS, "MatMul": MatMul()}.items():
        register(op_type, kernel)
