"""What ONNX's messages and op schemas mean, for the reader and the writer alike."""
