"""The Cast kernel for gekernel."""
