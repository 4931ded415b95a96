"""The only code that changes the site's files."""
