"""Drafts: saved by agents, kept in the state file, written to the site on acceptance."""
