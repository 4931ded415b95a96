"""Logic that the host and the guest must agree on. Standard library only."""
