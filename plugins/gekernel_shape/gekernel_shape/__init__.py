"""Kernels for gekernel that need only their inputs' shapes."""
