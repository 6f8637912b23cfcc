"""Transpose and memory layout kernels for gekernel."""

from gekernel_core import RegisterKernel, hookimpl
from gekernel_layout._formats import ReFormat, TransData
from gekernel_layout._transpose import Permute, Transpose

__all__: list[str] = []


@hookimpl
def gekernel_register_kernels(register: RegisterKernel) -> None:
    register("Permute", Permute())
    register("TransposeD", Permute())
    register("Transpose", Transpose())
    register("ReFormat", ReFormat())
    register("TransData", TransData())
