"""Shows a run's output in the owner's browser. An agent may have chosen every byte of it."""
