"""The Reshape, Squeeze, Unsqueeze and ExpandDims kernels for gekernel."""
