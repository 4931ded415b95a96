"""Requests about pods, made by the official client, with its failures turned into ours.

This uses `ApiClient` and plain JSON. The generated `CoreV1Api` and its models would add 25 MiB and
most of a second to the broker's start.
"""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, contextmanager, suppress
from typing import Any, Final, cast

import aiohttp
from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.config import ConfigException, load_incluster_config
from kubernetes.aio.stream import WsApiClient

from fumehood_sandbox.engine import CannotStart, SandboxError

log = logging.getLogger(__name__)
Json = dict[str, Any]
_REQUEST_SECONDS: Final = 30
_STREAM_TIMEOUT: Final = aiohttp.ClientTimeout(connect=30)
_REFUSALS: Final = {
    "exceeded quota": "the cluster's quota for sandboxes is used up",
    "RuntimeClass": "the cluster has no RuntimeClass of the name in `sandbox.runtime`",
    "violates PodSecurity": "the cluster's Pod Security level forbids the sandbox",
}


class PodGone(CannotStart):
    def __init__(self) -> None:
        super().__init__("the cluster evicted or deleted the sandbox's pod")


class Pods:
    """One namespace's pods. Each sandbox has its own connections, which end with it."""

    def __init__(self, namespace: str) -> None:
        self._path = f"/api/v1/namespaces/{namespace}/pods"
        settings = Configuration()
        # The API is inside the cluster, so a proxy in the environment does not apply.
        settings.client_session_kwargs = {"trust_env": False, "timeout": _STREAM_TIMEOUT}
        with _api_errors():
            load_incluster_config(settings)  # It reads the token again as the cluster renews it.
            self._http = ApiClient(settings)
            # Load balancers drop a silent connection.
            self._websockets = WsApiClient(settings, heartbeat=60)
        self._websockets.rest_client = self._http.rest_client  # One pool of connections for both.

    async def aclose(self) -> None:
        await self._http.close()

    async def create(self, pod: Json) -> None:
        # An older cluster would silently drop a field that it lacks, which could be a restriction.
        await self._request("POST", "", pod, fieldValidation="Strict")

    async def get(self, name: str) -> Json:
        return await self._request("GET", f"/{name}")

    async def labelled(self, selector: str) -> list[Json]:
        return list((await self._request("GET", "", labelSelector=selector))["items"])

    async def delete(self, name: str) -> None:
        with suppress(PodGone):
            await self._request("DELETE", f"/{name}")

    async def until(self, name: str, is_reached: Callable[[Json], object]) -> Json:
        """Watches the pod until it meets the condition, with no time limit."""
        while not is_reached(pod := await self.get(name)):
            async with aclosing(self._changes(pod)) as changes:
                async for pod in changes:
                    if is_reached(pod):
                        return pod
        return pod

    async def attach(self, name: str, container: str) -> aiohttp.ClientWebSocketResponse:
        query = {"container": container, "stdin": True, "stdout": True, "stderr": True}
        with _api_errors():
            connecting = await self._send(self._websockets, "GET", f"/{name}/attach", query)
            return cast(aiohttp.ClientWebSocketResponse, await connecting)

    async def _changes(self, pod: Json) -> AsyncGenerator[Json]:
        # The library's `Watch` reconnects without a pause, and loads the system's certificates.
        query = {
            "watch": True,
            "fieldSelector": f"metadata.name={pod['metadata']['name']}",
            "resourceVersion": pod["metadata"]["resourceVersion"],
        }
        with _api_errors():
            async with await self._send(self._http, "GET", "", query) as response:
                response.raise_for_status()
                async for line in response.content:
                    if (event := json.loads(line))["type"] != "MODIFIED":
                        break
                    yield event["object"]
        await asyncio.sleep(0.2)  # A watch that ends at once must not make a busy loop.

    async def _request(
        self, method: str, path: str, body: Json | None = None, **query: str
    ) -> Json:
        with _api_errors():
            async with (
                asyncio.timeout(_REQUEST_SECONDS),
                await self._send(self._http, method, path, query, body) as response,
            ):
                answer: Json = await response.json()
        if response.ok:
            return answer
        if response.status == 404 and method != "POST":
            raise PodGone
        log.warning("The cluster refused: %s", words := str(answer.get("message")))
        known = next((why for sign, why in _REFUSALS.items() if sign in words), None)
        raise CannotStart(known) if known else SandboxError(words)

    async def _send(
        self, client: ApiClient, method: str, path: str, query: Json, body: Json | None = None
    ) -> Any:
        """Returns aiohttp's response, unread."""
        request = await client.param_serialize(
            method, self._path + path, query_params=query, body=body, auth_settings=["BearerToken"]
        )
        sent = client.call_api(*request, _request_timeout=_STREAM_TIMEOUT, _preload_content=False)
        return (await sent).response


@contextmanager
def _api_errors() -> Generator[None]:
    try:
        yield
    except (aiohttp.ClientError, ConfigException, OSError) as error:
        log.warning("A request to the cluster failed: %r", error)
        raise CannotStart("the cluster's API cannot be used; the broker's log says why") from error
