"""Gets missing images for `setup` and `demo`. Not in `_shared`, since Docker's SDK loads slowly."""

import os
from collections.abc import Iterable
from contextlib import closing

from fumehood.owner.setup.images import ImageSetup
from fumehood.owner.terminal import working
from fumehood_sandbox.docker.client import connect, find_socket
from fumehood_sandbox.docker.images import Images


def get_images(
    names: Iterable[str], host_network: bool = False, ca_bundle: str | None = None
) -> None:
    with closing(connect(find_socket(os.environ))) as client:
        setup = ImageSetup(Images(client), host_network, ca_bundle)
        for name in setup.missing(names):
            with working(f"Getting the image {name}") as progress:
                setup.get(name, progress)
