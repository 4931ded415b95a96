"""Shows a build's output in the owner's browser. An agent may have chosen every byte of it."""
