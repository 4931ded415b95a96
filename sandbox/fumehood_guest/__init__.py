"""What runs inside containers. Nothing on the host imports it."""
