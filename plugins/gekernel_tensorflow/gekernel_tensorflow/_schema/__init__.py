"""What TensorFlow's messages and op definitions mean, for the reader and the writer alike."""
