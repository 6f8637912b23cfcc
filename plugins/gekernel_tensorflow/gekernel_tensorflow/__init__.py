"""The TensorFlow GraphDef front end for gekernel."""
