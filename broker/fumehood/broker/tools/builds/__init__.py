"""Builds: each on a filtered copy of the site, in a container that is used once."""
