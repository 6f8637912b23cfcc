"""From a model's message, and the user's options for its inputs and outputs, to the graph."""
