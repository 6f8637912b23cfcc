"""What kernels and rules compute with: dtypes, tensors, op descriptions and symbolic dims."""
