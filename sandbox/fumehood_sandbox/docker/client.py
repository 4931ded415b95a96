"""Finds the engine, and turns the SDK's failures into ours."""

import asyncio
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from typing import Final, TypeVar

from docker import APIClient
from docker.constants import DEFAULT_UNIX_SOCKET
from docker.context import ContextAPI
from docker.errors import APIError, DockerException
from docker.utils import parse_host

from fumehood_sandbox.engine import EngineUnreachable, SandboxError

T = TypeVar("T")
_TIMEOUT_SECONDS: Final = 30
_SOCKET_SCHEME: Final = "http+unix://"


def find_socket(environment: Mapping[str, str]) -> str:
    """The engine that the `docker` command would use: DOCKER_HOST, else the current context."""
    with engine_errors():
        context = ContextAPI.kwargs_from_context
        host = environment.get("DOCKER_HOST") or context(environment=environment).get("base_url")
        address = str(parse_host(host or DEFAULT_UNIX_SOCKET))
    if not address.startswith(_SOCKET_SCHEME):
        raise EngineUnreachable(
            f"{host} is not a Unix socket, and only a local engine can mount the site"
        )
    return "/" + address.removeprefix(_SOCKET_SCHEME).lstrip("/")


def connect(socket_path: str) -> APIClient:
    with engine_errors():
        client = APIClient(f"unix://{socket_path}", version="auto", timeout=_TIMEOUT_SECONDS)
    client.trust_env = False
    return client


async def in_thread(work: Callable[[], T]) -> T:
    with engine_errors():
        return await asyncio.to_thread(work)


@contextmanager
def engine_errors() -> Generator[None]:
    try:
        yield
    except APIError as error:
        raise SandboxError(str(error.explanation)) from error
    except (DockerException, OSError) as error:
        raise EngineUnreachable(str(error)) from error
