"""A server's entry in a host's configuration, and the name that it goes by."""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any, Final

from fumehood.core.project import OwnerError, Project
from fumehood.owner.connect.hosts import Host

Entry = dict[str, Any]
TRANSPORT_KEYS: Final = frozenset(
    ("type", "command", "args", "env", "url", "httpUrl", "headers", "bearer_token_env_var")
)
_COMPOSE_VARIABLES: Final = ("DOCKER_HOST", "DOCKER_CONTEXT", "COMPOSE_PROJECT_NAME")
OWN_VARIABLES: Final = ("FUMEHOOD_STATE_DIR", *_COMPOSE_VARIABLES)


def serve_arguments(project: Project) -> list[str]:
    # Without -P, a directory named fumehood in the host's working directory would be run instead.
    return ["-P", "-m", "fumehood", "serve", "--policy", str(project.policy_file)]


def local_entry(host: Host, project: Project) -> Entry:
    if not project.policy_file.is_file():
        raise project.no_policy_error()
    has_own_state = os.environ.get("FUMEHOOD_STATE_DIR")
    env = {"FUMEHOOD_STATE_DIR": str(project.state_root)} if has_own_state else {}
    return _stdio(host, sys.executable, serve_arguments(project), env)


def compose_entry(host: Host, file: Path) -> Entry:
    docker = os.path.abspath(found) if (found := shutil.which("docker")) else "docker"
    arguments = ["compose", "-f", str(file.absolute()), "exec", "-T", "broker", "fumehood", "serve"]
    env = {name: os.environ[name] for name in _COMPOSE_VARIABLES if os.environ.get(name)}
    return _stdio(host, docker, arguments, env)


def http_entry(host: Host, url: str) -> Entry:
    if host.http is None:
        raise OwnerError(
            f"{host.title}'s configuration takes no URL with a token. Leave out --url to have it "
            "start Fumehood itself, or give --compose FILE for one that runs under Compose."
        )
    return {host.url_key: url, **host.http}


def entry_name(host: Host, project: Project, entry: Entry, servers: dict[str, Any]) -> str:
    if not host.is_user_wide:
        stem = project.policy_file.stem
        return "fumehood" if stem == "policy" else _name(stem)
    site = _site_of(entry)
    known = [name for name, other in servers.items() if _site_of(other) == site]
    names = ["fumehood", _name(Path(site or "").parent.name)]
    names += [f"fumehood-{number}" for number in range(2, len(servers) + 3)]
    return known[0] if known else next(name for name in names if name not in servers)


def _stdio(host: Host, command: str, arguments: list[str], env: dict[str, str]) -> Entry:
    return {**host.stdio, "command": command, "args": arguments, **({"env": env} if env else {})}


def _name(label: str) -> str:
    return "-".join(["fumehood", *re.findall("[a-z0-9]+", label.lower())])


def _site_of(entry: Any) -> str | None:
    """The policy or Compose file that an entry of ours serves."""
    match entry:
        case {"args": [*_, "serve", "--policy", str(file)]}:
            return file
        case {"args": ["compose", "-f", str(file), *_, "fumehood", "serve"]}:
            return file
    return None
