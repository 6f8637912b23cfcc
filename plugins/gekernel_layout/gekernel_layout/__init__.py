"""Transpose and memory layout kernels for gekernel."""
