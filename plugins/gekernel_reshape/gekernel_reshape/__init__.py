"""The Reshape, Squeeze, Unsqueeze and ExpandDims kernels for gekernel."""

from gekernel_core import RegisterKernel, hookimpl
from gekernel_reshape._reshape import ExpandDims, Reshape, Squeeze, Unsqueeze

__all__: list[str] = []


@hookimpl
def gekernel_register_kernels(register: RegisterKernel) -> None:
    register("Reshape", Reshape())
    register("Squeeze", Squeeze())
    register("Unsqueeze", Unsqueeze())
    register("ExpandDims", ExpandDims())
