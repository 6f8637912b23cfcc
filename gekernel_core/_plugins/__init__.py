"""What a plugin offers, and how that is discovered, held to its contract and looked up."""
