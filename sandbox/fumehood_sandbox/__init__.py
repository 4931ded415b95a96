"""Starts restricted containers, gives their streams, and removes them."""
