"""Proposes a policy for a repository that may be a stranger's. Nothing in it is ever run."""
