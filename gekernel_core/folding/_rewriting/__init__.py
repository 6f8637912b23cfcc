"""Replaces a node by others: the driver, and the builder that rules are given."""
