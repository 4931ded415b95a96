"""A run's output as a site: which file an address means, and where the site is published."""

import re
from contextlib import suppress
from urllib.parse import quote, unquote, urlsplit

from fumehood.core.state.archive import Archive, OutputFile
from fumehood.owner.preview.markup import tags


class BuiltSite:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._host, self._prefix = self._published_at()

    def find(self, address_path: str) -> OutputFile | None:
        path = unquote(address_path).lstrip("/")
        return self._file(path) or self._file(path.removeprefix(self._prefix))

    def address_of(self, page: str) -> str:
        return "/" + quote(self._prefix + re.sub(r"(^|/)index\.html$", r"\1", page)).lstrip("/")

    def localise(self, text: str) -> str:
        """Makes links to the published site relative. Addresses in its prose stay."""
        if not self._host:
            return text
        site = rf"""(?:https?:)?//{re.escape(self._host)}(?:/+|(?=["'\s>)]))"""
        before = r"""(?:href|src|poster)=["']?|url\(["']?|url=|@import ?["']"""
        text = re.sub(f"({before}){site}", r"\1/", text)
        text = re.sub('srcset="[^"]*"', lambda found: re.sub(site, "/", found[0]), text)
        # A stylesheet that was changed here would fail its integrity check.
        return re.sub(r"(<link\s[^<>]*?)\bintegrity=", r"\1data-integrity=", text)

    def _file(self, path: str) -> OutputFile | None:
        index = f"{path.rstrip('/')}/index.html".lstrip("/")
        found = map(self._archive.get, (path, index, f"{path.rstrip('/')}.html"))
        return next((file for file in found if file and file.size is not None), None)

    def _published_at(self) -> tuple[str, str]:
        """The host and directory by which the home page names itself or its stylesheets."""
        home = self._file("")
        links = tags(((home and home.data) or b"").decode(errors="replace"), "link")
        host = prefix = ""
        for link in [tag for tag in links if tag.get("rel") in ("canonical", "stylesheet")][:20]:
            with suppress(ValueError):
                url = urlsplit(link.get("href", ""))
                names = unquote(url.path).split("/")[1:] if url.path[:1] in "/" else []
                for depth in range(min(len(names), 4) or bool(url.netloc)):
                    rest = "/".join(names[depth:])
                    if (rest or link["rel"] == "canonical") and self._file(rest):
                        host = host or url.netloc
                        prefix = prefix or "".join(f"{name}/" for name in names[:depth])
                        break
        return host, prefix
