"""The SliceD, Slice and StridedSlice kernels for gekernel."""
