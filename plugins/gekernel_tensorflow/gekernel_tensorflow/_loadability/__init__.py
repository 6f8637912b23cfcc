"""Keeps the output importable, with edits that change no value."""
