"""Gets images and dependencies. Only this code gives a container a network."""
