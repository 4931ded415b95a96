"""Asks the owner's git about the repository. Only the owner's commands do this."""

import os
import shutil
import subprocess
from pathlib import Path

from fumehood.core.project import OwnerError


class GitFailed(OwnerError):
    pass


def repository_of(file: Path) -> str | None:
    return next((str(above) for above in file.parents if (above / ".git").exists()), None)


def git(top: str, *arguments: str, stdin: bytes = b"", may_find_nothing: bool = False) -> bytes:
    """With `may_find_nothing`, the exit code 1 is an answer, as it is for `git grep`."""
    if not shutil.which("git"):
        raise GitFailed("git is not installed.")
    command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments]
    # In a hook these are relative to where git was called, which need not be `top`.
    environment = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    done = subprocess.run(command, cwd=top, input=stdin, capture_output=True, env=environment)
    if done.returncode not in (0, int(may_find_nothing)):
        why = os.fsdecode(done.stderr).strip().partition("\n")[0]
        raise GitFailed(f"`git {arguments[0]}` failed: {why}")
    return done.stdout


def fields(output: bytes) -> list[str]:
    """Of a command that was given -z."""
    return os.fsdecode(output).split("\0")[:-1]
