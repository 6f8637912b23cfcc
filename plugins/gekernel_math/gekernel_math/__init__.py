"""Elementwise, reduction and matrix kernels for gekernel."""
