"""Shows drafts to the owner, who accepts or discards them."""
