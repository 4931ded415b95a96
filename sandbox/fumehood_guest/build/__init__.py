"""Makes a build's copy of the site, and afterwards reads its log and output."""
