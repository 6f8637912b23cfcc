"""Kernels for gekernel that fold the rarer ONNX ops through onnx.reference."""

from gekernel_core import RegisterKernel, hookimpl

__all__: list[str] = []


@hookimpl
def gekernel_register_kernels(register: RegisterKernel) -> None:
    pass
