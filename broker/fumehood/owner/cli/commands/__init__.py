"""One module for each command, which it names `command`."""
