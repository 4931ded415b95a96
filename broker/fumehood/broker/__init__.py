"""Zone 2: the broker's process, which checks each call against the policy and carries it out."""
