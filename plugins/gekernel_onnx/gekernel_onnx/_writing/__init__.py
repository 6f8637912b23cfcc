"""From the folded graph back to a message."""
