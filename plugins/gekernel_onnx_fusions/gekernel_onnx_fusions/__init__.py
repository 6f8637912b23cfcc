"""The rewrites of gekernel's --fuse for ONNX: those that may change rounding."""

from gekernel_core import RegisterOps, hookimpl

__all__: list[str] = []


@hookimpl
def gekernel_register_ops(register: RegisterOps) -> None:
    register("gekernel_onnx_fusions._rules:OPS", domain="ai.onnx")
