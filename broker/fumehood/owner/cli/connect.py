from contextlib import suppress
from pathlib import Path
from textwrap import indent
from urllib.parse import urlsplit

import click

from fumehood.core.project import OwnerError, Project
from fumehood.owner.cli._shared import LOOPBACK_HOSTS, with_project
from fumehood.owner.connect.config_file import ConfigFile
from fumehood.owner.connect.entry import compose_entry, entry_name, http_entry, local_entry
from fumehood.owner.connect.hosts import HOSTS, TOKEN_VARIABLE, Host
from fumehood.owner.connect.rules import OffLimits
from fumehood.owner.terminal import safe


def _plain_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("give an address such as http://127.0.0.1:8765/mcp")
    if "@" in url.netloc or url.query or url.fragment:
        raise ValueError("it would be written to a file, so it takes no password or query")
    return text if url.path.strip("/") else f"{url.scheme}://{url.netloc}/mcp"


@click.command("connect")
@click.argument("host_name", type=click.Choice(list(HOSTS), case_sensitive=False))
@with_project
@click.option("--write", is_flag=True, help="Add it to the host's file.")
@click.option("--url", metavar="URL", type=_plain_url, help="Use a Fumehood served over HTTP.")
@click.option(
    "--compose",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Use the Fumehood that this Compose file runs.",
)
def command(
    project: Project, host_name: str, write: bool, url: str | None, compose: Path | None
) -> None:
    """Print the configuration that gives an agent's host this site.

    \b
    fumehood connect claude-code --write
    fumehood connect vscode --url http://127.0.0.1:8765/mcp
    """
    host = HOSTS[host_name]
    if url and compose:
        raise click.UsageError("Give --url or --compose, not both.")
    if url:
        entry = http_entry(host, url)
    else:
        entry = compose_entry(host, compose) if compose else local_entry(host, project)
    file = ConfigFile(host, project.policy_file.parent)
    servers = {}
    with suppress(ValueError, OSError):  # A broken file matters only with --write.
        servers = file.servers()
    name = entry_name(host, project, entry, servers)
    click.echo(file.text_with_only(name, entry), nl=False)
    if not write:
        _advise(f"\nThis belongs in {file.path}; --write adds it.")
    else:
        try:
            _advise(f"\n{'Added to' if file.add(name, entry) else 'Already in'} {file.path}.")
        except (ValueError, OSError) as error:
            why = f"{file.path} is left as it was: {error}."
            raise OwnerError(f"{why} Paste the configuration above into it.") from error
    _advise(host.next_step)
    if url:
        _advise_on_token(host, url)
    _advise_on_tools(host, project, ["fumehood", "docker"] if url or compose else ["fumehood"])


def _advise(text: str) -> None:
    click.echo(safe(text, lines=True), err=True)


def _advise_on_token(host: Host, url: str) -> None:
    how = "enter it when asked" if host.token_prompt else f"set {TOKEN_VARIABLE} to it"
    _advise(f"Make a token with `fumehood token add NAME`, and {how} as {host.title} starts.")
    if url.startswith("http:") and urlsplit(url).hostname not in LOOPBACK_HOSTS:
        _advise("Warning: without https, the token crosses the network unencrypted.")


def _advise_on_tools(host: Host, project: Project, commands: list[str]) -> None:
    if not host.deny_rules:
        return
    directories = [str(project.state_root), str(Path.home() / ".ssh"), str(Path.home() / ".aws")]
    rules = host.deny_rules(OffLimits(project.policy_file.parent, directories, commands))
    _advise(
        f"\n{host.title} gives the agent its own shell and file tools, which Fumehood does not "
        "control. With them it can read secret files and Fumehood's state, and run your commands, "
        "such as `fumehood drafts accept`. To deny those, add these rules yourself."
    )
    for file, text in rules.files.items():
        _advise(f"\nIn {file}:\n{indent(text, '    ')}")
    _advise(f"\n{rules.gaps}")
