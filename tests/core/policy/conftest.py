from policy_fixtures import git, load, no_engine, site

__all__ = ["git", "load", "no_engine", "site"]
