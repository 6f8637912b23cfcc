"""The SliceD, Slice and StridedSlice kernels for gekernel."""

from gekernel_core import RegisterKernel, hookimpl
from gekernel_slice._slice import Slice, SliceD
from gekernel_slice._strided import StridedSlice

__all__: list[str] = []


@hookimpl
def gekernel_register_kernels(register: RegisterKernel) -> None:
    register("SliceD", SliceD())
    register("Slice", Slice())
    register("StridedSlice", StridedSlice())
