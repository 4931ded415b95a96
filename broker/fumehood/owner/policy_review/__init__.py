"""What a reviewer asks of a policy. Nothing here takes part in deciding a call."""
