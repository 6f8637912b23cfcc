"""What is done to the graph: the forward pass, with CSE and rewriting, then DCE and planning."""
