"""Kernels for gekernel that need only their inputs' shapes."""

from gekernel_core import RegisterKernel, hookimpl
from gekernel_shape._prior_box import SSDPriorBox
from gekernel_shape._shape import Rank, Shape, ShapeN, Size

__all__: list[str] = []


@hookimpl
def gekernel_register_kernels(register: RegisterKernel) -> None:
    register("Shape", Shape())
    register("ShapeN", ShapeN())
    register("Size", Size())
    register("Rank", Rank())
    register("SSDPriorBox", SSDPriorBox())
