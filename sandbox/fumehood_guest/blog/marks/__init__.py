"""Marks the lines of a draft that a generator might run."""
