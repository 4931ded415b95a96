"""Reads and changes the front matter at the top of a post."""
