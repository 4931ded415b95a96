"""A site's posts: listing, search, duplicates and the checks on a draft."""
