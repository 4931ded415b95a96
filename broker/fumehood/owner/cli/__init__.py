"""The command line. Each command imports what it needs when it runs, so that all start quickly."""

import sqlite3
from importlib import import_module
from pkgutil import iter_modules

import click

from fumehood import __version__
from fumehood.core.project import OwnerError
from fumehood.owner.terminal import safe


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if not (message := _explain(error)):
                raise
            raise click.ClickException(safe(message, lines=True)) from error


def _explain(error: Exception) -> str | None:
    from fumehood_sandbox.engine import EngineUnreachable, SandboxError

    if isinstance(error, EngineUnreachable):
        return f"The container engine does not answer. Start Docker, then try again.\n{error}"
    if isinstance(error, sqlite3.Error):
        return f"The state file cannot be used: {error}."
    is_expected = isinstance(error, OwnerError | SandboxError | OSError)
    return str(error) if is_expected and not isinstance(error, BrokenPipeError) else None


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="fumehood")
def fumehood() -> None:
    """Let an AI agent read, draft and preview a site, inside restricted containers.

    \b
    See it work:   fumehood demo
    On your site:  fumehood init && fumehood setup && fumehood connect claude-code --write
    """


for module in iter_modules([f"{__path__[0]}/commands"]):
    fumehood.add_command(import_module(f"fumehood.owner.cli.commands.{module.name}").command)


def main() -> None:
    fumehood(prog_name="fumehood")
