"""Removes what Fumehood keeps on an engine."""

from contextlib import suppress

from docker import APIClient
from docker.errors import NotFound

from fumehood_sandbox.docker.client import engine_errors
from fumehood_sandbox.docker.leftovers import LABEL


def purge_project(client: APIClient, project: str) -> None:
    ours = {"label": f"{LABEL}={project}"}
    with engine_errors():
        for container in client.containers(all=True, filters=ours):
            with suppress(NotFound):
                client.remove_container(container["Id"], force=True, v=True)
        for volume in client.volumes(filters=ours)["Volumes"] or ():
            with suppress(NotFound):
                client.remove_volume(volume["Name"])


def purge_images(client: APIClient, base: str) -> None:
    """An image that the owner built on one of ours has our label, but not our name."""
    with engine_errors():
        for image in client.images(filters={"label": f"{LABEL}=image"}):
            for tag in image["RepoTags"] or ():
                if tag.removeprefix("localhost/").startswith("fumehood-"):
                    client.remove_image(tag)
        with suppress(NotFound):
            client.remove_image(base)
