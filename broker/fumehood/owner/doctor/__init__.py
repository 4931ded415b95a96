"""Checks the set-up, and tries the promises on this machine."""
