"""The neutral graph: what the folder knows of a model, whatever its format."""
