"""Sandboxes as pods, for a broker that runs in a Kubernetes cluster."""
