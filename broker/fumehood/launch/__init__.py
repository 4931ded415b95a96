"""Starts the server and the broker, and connects to the broker."""
