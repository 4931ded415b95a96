import click

from fumehood.core.bundle import GUEST_IMAGE
from fumehood.owner.cli._shared import with_host_network
from fumehood.owner.doctor.demo import run_demo
from fumehood.owner.setup.images import get_images
from fumehood.owner.setup.network import Network


@click.command("demo")
@with_host_network
def command(host_network: bool) -> None:
    """Watch an agent work on the example site, through real MCP.

    It runs on a temporary copy, and leaves nothing behind but the images.
    """
    get_images((GUEST_IMAGE, "fumehood-hugo"), Network(host_network))
    run_demo()
