"""Reads `policy.toml`, and decides requests by it."""
