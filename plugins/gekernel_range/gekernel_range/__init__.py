"""The Range kernel for gekernel."""

from gekernel_core import RegisterKernel, hookimpl
from gekernel_range._range import Range

__all__: list[str] = []


@hookimpl
def gekernel_register_kernels(register: RegisterKernel) -> None:
    register("Range", Range())
