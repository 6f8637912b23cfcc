"""Shapes, dtypes and purity of the ops that onnxruntime adds to ONNX."""

from gekernel_core import RegisterOps, hookimpl


@hookimpl
def gekernel_register_ops(register: RegisterOps) -> None:
    register("gekernel_onnx_microsoft._default_domain:ops", domain="ai.onnx")
    register("gekernel_onnx_microsoft._ops:OPS", domain="com.microsoft")
    register("gekernel_onnx_microsoft._ops.nchwc:ops", domain="com.microsoft.nchwc")
