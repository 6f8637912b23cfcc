"""How one node is inferred and computed, by its kernel or its rules."""
