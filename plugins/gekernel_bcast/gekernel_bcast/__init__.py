"""The BroadcastGradientArgs and BroadcastArgs kernels for gekernel."""

from gekernel_bcast._bcast import BroadcastArgs, BroadcastGradientArgs
from gekernel_core import RegisterKernel, hookimpl

__all__: list[str] = []


@hookimpl
def gekernel_register_kernels(register: RegisterKernel) -> None:
    register("BroadcastGradientArgs", BroadcastGradientArgs())
    register("BroadcastArgs", BroadcastArgs())
