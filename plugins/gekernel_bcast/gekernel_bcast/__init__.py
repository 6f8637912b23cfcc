"""The BroadcastGradientArgs and BroadcastArgs kernels for gekernel."""
