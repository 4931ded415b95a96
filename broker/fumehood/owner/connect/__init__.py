"""The applications that run an agent, and how each is told about Fumehood."""
