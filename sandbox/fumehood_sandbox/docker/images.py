"""Gets images onto the engine. Only the owner's commands do this."""

from collections.abc import Callable, Iterable
from typing import IO, Any

from docker import APIClient
from docker.errors import ImageNotFound

from fumehood_sandbox.docker.client import engine_errors
from fumehood_sandbox.docker.leftovers import LABEL
from fumehood_sandbox.engine import SandboxError

Progress = Callable[[str], None]


class Images:
    def __init__(self, client: APIClient) -> None:
        self._client = client

    def id_of(self, image: str) -> str | None:
        with engine_errors():
            try:
                return str(self._client.inspect_image(image)["Id"])
            except ImageNotFound:
                return None

    def pull(self, image: str, progress: Progress) -> None:
        with engine_errors():
            _follow(self._client.pull(image, stream=True, decode=True), progress)

    def import_root(self, archive: str, image: str) -> None:
        repository, _, tag = image.partition(":")
        with engine_errors():
            self._client.import_image_from_file(archive, repository, tag)

    def build(
        self,
        context: IO[bytes],
        image: str,
        arguments: dict[str, str],
        host_network: bool,
        progress: Progress,
    ) -> None:
        with engine_errors():
            has_bridge = any(net["Driver"] == "bridge" for net in self._client.networks())
            events = self._client.build(
                fileobj=context,
                custom_context=True,
                tag=image,
                buildargs=arguments,
                labels={LABEL: "image"},
                network_mode="host" if host_network or not has_bridge else None,
                forcerm=True,
                decode=True,
            )
            _follow(events, progress)


def _follow(events: Iterable[dict[str, Any]], progress: Progress) -> None:
    lines: list[str] = []
    for event in events:
        if "error" in event:
            raise SandboxError("\n".join([*lines[-8:], event["error"]]))
        if line := (event.get("stream") or event.get("status") or "").strip():
            lines.append(line)
            progress(line)
