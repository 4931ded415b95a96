"""Reads and lists the site's files, with the caller's drafts on top."""
