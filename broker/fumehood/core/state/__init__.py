"""What a project keeps between calls: one SQLite file, and an archive for each run."""
