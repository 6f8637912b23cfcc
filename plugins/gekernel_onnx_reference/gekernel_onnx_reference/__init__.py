"""Kernels for gekernel that fold the rarer ONNX ops through onnx.reference."""
