"""The Cast kernel for gekernel."""

from gekernel_cast._cast import Cast
from gekernel_core import RegisterKernel, hookimpl

__all__: list[str] = []


@hookimpl
def gekernel_register_kernels(register: RegisterKernel) -> None:
    register("Cast", Cast())
