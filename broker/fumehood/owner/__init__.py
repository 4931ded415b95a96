"""Zone 3: the owner's commands. No agent can reach them, and the broker never loads them."""
