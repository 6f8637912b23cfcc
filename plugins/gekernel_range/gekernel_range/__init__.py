"""The Range kernel for gekernel."""
