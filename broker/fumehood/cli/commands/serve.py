import click

from fumehood.cli.options import with_project
from fumehood.project import Project


@click.command("serve")
@with_project
def command(project: Project) -> None:
    """Run the MCP server on standard input and output.

    An agent's host starts this; `fumehood connect` writes its configuration.
    """
    from fumehood.connector import become_server

    become_server(project)
