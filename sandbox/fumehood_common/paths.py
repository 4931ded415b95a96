"""Spells and compares paths within a site."""

import posixpath
import unicodedata
from collections.abc import Collection


def normalize(path: str) -> str | None:
    """The path relative to the root, which is "", or None if it climbs out of the root."""
    normal = posixpath.normpath(path.lstrip("/"))
    if normal == ".." or normal.startswith("../"):
        return None
    return "" if normal == "." else normal


def join(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory and name else directory or name


def is_within(path: str, directory: str) -> bool:
    return not directory or path == directory or path.startswith(directory + "/")


def outermost(paths: Collection[str]) -> list[str]:
    return [p for p in paths if not any(is_within(p, other) for other in paths if other != p)]


def moved(path: str, directory: str, to: str) -> str:
    """Where a path within a directory would be, if the directory were elsewhere."""
    return join(to, path.removeprefix(directory).lstrip("/"))


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def fold(text: str) -> str:
    """One spelling for all letter cases and Unicode forms, the four Turkish i's included."""
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFD", text).casefold()
    return nfc(folded.replace("i\u0307", "i").replace("ı", "i"))
