"""GraphDef files, in binary and in text."""
