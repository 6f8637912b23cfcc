"""From the folded graph back to NodeDefs."""
