"""The few requests that the broker makes of the cluster, with its pod's service account."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, contextmanager, suppress
from typing import Any, Final
from urllib.parse import urlencode

import aiohttp
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.aio.config import ConfigException, load_incluster_config

from fumehood_sandbox.engine import CannotStart, SandboxError

log = logging.getLogger(__name__)
Json = dict[str, Any]
_REQUEST_TIMEOUT: Final = aiohttp.ClientTimeout(total=30)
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
        self._configuration = Configuration()
        with _api_errors():
            load_incluster_config(self._configuration)
            tls = RESTClientObject(self._configuration).ssl_context
        self._url = f"{self._configuration.host}/api/v1/namespaces/{namespace}/pods"
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls),
            timeout=aiohttp.ClientTimeout(connect=30),
            read_bufsize=2**20,  # A watch gives a whole pod on one line.
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def create(self, pod: Json) -> None:
        # A field that an older cluster drops in silence could be a restriction.
        await self._request("POST", "?fieldValidation=Strict", pod)

    async def get(self, name: str) -> Json:
        return await self._request("GET", f"/{name}")

    async def labelled(self, selector: str) -> list[Json]:
        found = await self._request("GET", "?" + urlencode({"labelSelector": selector}))
        return list(found["items"])

    async def delete(self, name: str) -> None:
        with suppress(PodGone):
            await self._request("DELETE", f"/{name}")

    async def until(self, name: str, is_reached: Callable[[Json], object]) -> Json:
        """Follows the pod for as long as it takes."""
        while not is_reached(pod := await self.get(name)):
            async with aclosing(self._changes(pod)) as changes:
                async for pod in changes:
                    if is_reached(pod):
                        return pod
        return pod

    async def attach(self, name: str, container: str) -> aiohttp.ClientWebSocketResponse:
        with _api_errors():
            return await self._session.ws_connect(
                f"{self._url}/{name}/attach?container={container}&stdin=1&stdout=1&stderr=1",
                headers=await self._headers(),
                protocols=["v4.channel.k8s.io"],
                heartbeat=60,  # Load balancers drop a silent connection.
            )

    async def _changes(self, pod: Json) -> AsyncGenerator[Json]:
        query = {
            "watch": "1",
            "fieldSelector": f"metadata.name={pod['metadata']['name']}",
            "resourceVersion": pod["metadata"]["resourceVersion"],
        }
        with _api_errors():
            async with self._session.get(
                self._url, params=query, headers=await self._headers(), raise_for_status=True
            ) as response:
                async for line in response.content:
                    if (event := json.loads(line))["type"] != "MODIFIED":
                        break
                    yield event["object"]
        await asyncio.sleep(0.2)  # A watch that ends at once must not make a busy loop.

    async def _request(self, method: str, path: str, body: Json | None = None) -> Json:
        with _api_errors():
            async with self._session.request(
                method,
                self._url + path,
                json=body,
                headers=await self._headers(),
                timeout=_REQUEST_TIMEOUT,
            ) as response:
                answer: Json = await response.json()
        if response.ok:
            return answer
        if response.status == 404 and method != "POST":
            raise PodGone
        log.warning("The cluster refused: %s", words := str(answer.get("message")))
        known = next((why for sign, why in _REFUSALS.items() if sign in words), None)
        raise CannotStart(known) if known else SandboxError(words)

    async def _headers(self) -> dict[str, str]:
        # The library reads the token again as the cluster renews it.
        token = await self._configuration.get_api_key_with_prefix("BearerToken")
        return {"Authorization": token or ""}


@contextmanager
def _api_errors() -> Generator[None]:
    try:
        yield
    except (aiohttp.ClientError, ConfigException, OSError) as error:
        log.warning("A request to the cluster failed: %r", error)
        raise CannotStart("the cluster's API cannot be used; the broker's log says why") from error
