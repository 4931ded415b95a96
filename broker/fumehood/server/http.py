"""Streamable HTTP, behind a check of Host, Origin and a bearer token."""

import json
import logging
import platform
import socket
import time
from collections.abc import Callable, Iterable
from typing import Any, Final

import uvicorn
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from sse_starlette.sse import AppStatus
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fumehood.contract.wire import MAX_REQUEST_BYTES
from fumehood.server.app import WAS_FORWARDED, App
from fumehood.server.broker_connection import BrokerConnection
from fumehood.server.turns import CONNECTION, Admission, MeteredConnection
from fumehood_common.refusal import ErrorCode

log = logging.getLogger(__name__)
_LOOPBACK: Final = ("127.0.0.1", "localhost", "[::1]")
_DRAIN_SECONDS: Final = 55
_KERNEL_BUFFER_BYTES: Final = 64 * 1024


async def serve_http(
    broker: BrokerConnection,
    listener: socket.socket,
    hosts: Iterable[str],
    confine: Callable[[], list[str]],
) -> None:
    names = [f"{name}{port}" for name in (*_LOOPBACK, *hosts) for port in ("", ":*")]
    # Always given: left out, the SDK checks nothing on an address other than loopback.
    security = TransportSecuritySettings(
        allowed_hosts=names,
        allowed_origins=[f"{scheme}://{name}" for name in names for scheme in ("http", "https")],
    )
    # Stateless, so that there is no session which another caller could take over.
    mcp = App(broker, lambda context: _token(context.request)).server.streamable_http_app(
        stateless_http=True, transport_security=security, max_request_body_size=MAX_REQUEST_BYTES
    )
    config = uvicorn.Config(
        _RequestChecks(mcp, broker, security),
        interface="asgi3",
        http=MeteredConnection,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        limit_concurrency=2048,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    config.load()
    platform.uname()  # Uvicorn asks once it is confined, and then gets this cached answer.
    # Connections inherit these. Without them, the kernel would hold megabytes for each.
    for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
        listener.setsockopt(socket.SOL_SOCKET, option, _KERNEL_BUFFER_BYTES)
    # That drain would cut off the calls that are under way at shutdown.
    AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]
    fields = {"port": listener.getsockname()[1], "confinement": confine()}
    log.info("listening", extra={"fields": fields})
    await _Server(config).serve([listener])


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: object) -> None:
        # The base class raises the signal again after the drain, which a confined process cannot.
        self.should_exit = True


class _RequestChecks:
    """Checks Host, Origin and token before the SDK sees a request, and logs the outcome."""

    def __init__(
        self, mcp: ASGIApp, broker: BrokerConnection, security: TransportSecuritySettings
    ) -> None:
        self._mcp = mcp
        self._broker = broker
        self._admission = Admission()
        self._security = TransportSecurityMiddleware(security)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._mcp(scope, receive, send)
        # Health probes skip the checks: they use an IP address as Host, and learn only a status.
        if scope["path"] == "/healthz":
            return await JSONResponse({"status": "ok"})(scope, receive, send)
        if scope["path"] == "/readyz":
            return await (await self._readiness())(scope, receive, send)
        request, started = Request(scope), time.monotonic()
        fields: dict[str, Any] = {"method": request.method, "path": scope["path"][:200]}

        async def watch(message: Message) -> None:
            if message["type"] == "http.response.start":
                fields["status"] = message["status"]
            await send(message)

        refusal = await self._security.validate_request(request)
        if refusal := refusal or await self._admit(request, fields):
            await refusal(scope, receive, watch)
        else:
            connection = scope["state"][CONNECTION]
            async with self._admission.of(fields["caller"], connection, receive) as receive_in_turn:
                await self._mcp(scope, receive_in_turn, watch)
        if fields.get("status") == 413:
            size = MAX_REQUEST_BYTES + 1
            await self._broker.ask({"type": "malformed", "token": _token(request), "size": size})
        elif fields.get("status") == 400 and not refusal and not scope.get(WAS_FORWARDED):
            await self._broker.ask({"type": "malformed", "token": _token(request)})
        fields["durationMs"] = round((time.monotonic() - started) * 1000, 1)
        log.info("request", extra={"fields": fields})
        return None

    async def _admit(self, request: Request, fields: dict[str, Any]) -> Response | None:
        head, body = await self._broker.ask({"type": "caller", "token": _token(request)})
        answer = json.loads(body)
        if head.get("isError") and answer["error"] == ErrorCode.UNAUTHORIZED:
            return JSONResponse(answer, 401, {"WWW-Authenticate": "Bearer"})
        if head.get("isError"):
            return JSONResponse(answer, 503)
        fields["caller"] = answer["caller"]
        return None if request.method == "POST" else Response(None, 405, {"Allow": "POST"})

    async def _readiness(self) -> Response:
        head, body = await self._broker.ask({"type": "readiness"})
        if head.get("isError"):
            return JSONResponse({"status": "unavailable", "error": json.loads(body)["error"]}, 503)
        return JSONResponse({"status": "ready"})


def _token(request: Request | None) -> str:
    scheme, _, token = (request.headers.get("authorization", "") if request else "").partition(" ")
    return token.strip()[:200] if scheme.lower() == "bearer" else ""
