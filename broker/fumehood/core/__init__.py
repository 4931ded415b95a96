"""What the broker and the owner's commands share."""
