"""Kernels for gekernel that gather, join, split and fill tensors."""
