"""Keeps the output within its size limit."""
