"""Branches, loop frames and conditionals, which take more of the graph than an op rule sees."""
