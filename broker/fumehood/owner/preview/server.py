"""Answers the browser from a run's archive."""

import mimetypes
import secrets
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import PurePosixPath
from socketserver import ThreadingTCPServer
from typing import Any, Final
from urllib.parse import unquote, urljoin, urlsplit

from fumehood.owner.preview.blocked import MAX_REPORT_BYTES, Blocked
from fumehood.owner.preview.headers import security_headers, why_refused
from fumehood.owner.preview.markup import disarm, refresh_target, tags
from fumehood.owner.preview.site import BuiltSite

# Python's own table, so that the machine's does not matter, plus types that older versions lack.
_TYPES: Final = {
    **mimetypes.MimeTypes().types_map[True],
    **{f".{kind}": f"font/{kind}" for kind in ("woff", "woff2", "ttf", "otf")},
    **dict.fromkeys((".js", ".mjs"), "text/javascript"),
    **dict.fromkeys((".xml", ".rss", ".atom"), "application/xml"),
    **dict.fromkeys((".md", ".eml", ".mht", ".mhtml", ".nws"), "text/plain"),
    ".webp": "image/webp",
}
_REDIRECT_PAGE_BYTES: Final = 2048


class PreviewServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(
        self, address: tuple[str, int], site: BuiltSite, scripts: bool, blocked: Blocked
    ) -> None:
        self.site = site
        self.on_page: Callable[[str], object] = lambda _: None
        self.blocked = blocked
        self.report_path = f"/.blocked-{secrets.token_hex(8)}"
        self.headers = security_headers(scripts, self.report_path)
        super().__init__(address, _Request)


class _Request(BaseHTTPRequestHandler):
    server: PreviewServer
    timeout = 30
    default_request_version = "HTTP/1.0"  # A reply in HTTP/0.9 would have no security headers.

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: the terminal is for what was blocked."""

    def end_headers(self) -> None:
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        super().end_headers()

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        is_report = (self.command, self.path) == ("POST", self.server.report_path)
        if why := why_refused(self.headers):
            self._send(HTTPStatus.FORBIDDEN, why)
        elif self.command in ("GET", "HEAD") or is_report:
            return True
        else:
            self._send(HTTPStatus.METHOD_NOT_ALLOWED, "The preview only shows.", Allow="GET, HEAD")
        return False

    def do_POST(self) -> None:
        with suppress(ValueError):
            if 0 < (size := int(self.headers.get("Content-Length", ""))) <= MAX_REPORT_BYTES:
                self.server.blocked.report(self.rfile.read(size), self.headers["Host"])
        self._send(HTTPStatus.OK, "")

    def do_GET(self) -> None:
        try:
            self._send_file(self.path.partition("?")[0])
        except sqlite3.Error:
            self._send(HTTPStatus.GONE, "This build is no longer kept. Start the preview again.")

    do_HEAD = do_GET

    def _send_file(self, path: str) -> None:
        if not (file := self.server.site.find(path)):
            return self._send(HTTPStatus.NOT_FOUND, "The build has no such file.")
        if file.data is None:
            return self._send(HTTPStatus.NOT_FOUND, "The file was too large to keep.")
        name = PurePosixPath(file.path)
        if name.name == "index.html" and not unquote(path).endswith(("/", "/index.html")):
            return self._redirect(f"{path}/")  # Its relative links start from the directory.
        kind = _TYPES.get(name.suffix.lower(), "application/octet-stream")
        if kind in ("text/html", "text/css"):
            # Always sent as UTF-8, so that the browser reads the same text that `disarm` checked.
            text = self.server.site.localise(file.data.decode(errors="replace"))
            if kind == "text/html":
                return self._send_page(path, file.path, text)
            return self._send(HTTPStatus.OK, text, kind)
        # As a document, XML can hold tags in ways that disarm does not see.
        if kind.endswith("xml") and self.headers["Sec-Fetch-Mode"] == "navigate":
            if kind == "image/svg+xml":
                picture = f'<img src="{self.server.site.address_of(file.path)}">'
                return self._send(HTTPStatus.OK, picture, "text/html")
            kind = "text/plain"
        return self._send(HTTPStatus.OK, file.data, kind)

    def _send_page(self, path: str, page: str, html: str) -> None:
        # Generators write a redirect as a tiny page with a refresh tag. Those tags are disarmed,
        # so a refresh within the site becomes an HTTP redirect.
        for tag in tags(html, "meta") if len(html) < _REDIRECT_PAGE_BYTES else ():
            with suppress(ValueError):
                target = urlsplit(urljoin(path, refresh_target(tag)))
                file = None if target.netloc else self.server.site.find(target.path)
                if file and file != self.server.site.find(path):
                    return self._redirect(self.server.site.address_of(file.path))
        if self._is_for_the_window():
            self.server.on_page(page)
        return self._send(HTTPStatus.OK, disarm(html, self.server.blocked.address), "text/html")

    def _is_for_the_window(self) -> bool:
        """False if another page loads this one unseen: in a frame, as an image, or by prefetch."""
        is_document = self.headers.get("Sec-Fetch-Dest", "document") == "document"
        return self.command == "GET" and is_document and "Sec-Purpose" not in self.headers

    def _redirect(self, path: str) -> None:
        self._send(HTTPStatus.FOUND, "", Location=f"http://{self.headers['Host']}/{path[1:]}")

    def _send(
        self, status: HTTPStatus, body: str | bytes, kind: str = "text/plain", **more: str
    ) -> None:
        data = body.encode() if isinstance(body, str) else body
        kind += "; charset=utf-8" * kind.startswith("text/")
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": str(len(data)), **more}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)
