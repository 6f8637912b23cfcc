"""The ONNX front end for gekernel."""
