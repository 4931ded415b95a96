"""Writes a proposal as a commented policy. What comes from the site is only ever a quoted value."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, Final

import tomlkit

from fumehood.owner.init.proposal import Proposal

_WIDTH: Final = 100
_BUILD_ORDER: Final = ("image", "command", "inputs", "output")
_SUBTABLES: Final = ("locales", "env", "stand_ins", "prepare")
_EXPLANATIONS: Final = {
    "deny": "Gitignore patterns, for reads and builds. Secret and git-ignored files need none.",
    "accept": "Drafts wait outside the site until `fumehood drafts accept`.",
    "locales": "Where a new post goes. Existing posts are found anywhere below its directory.",
    "pagespeed": "Lighthouse reports: summarised for the agent, never readable raw.",
    "prepare": "Run only by `fumehood setup`, with a network, seeing only its own inputs.",
    "stand_ins": "Files that are added to the build's copy.",
    "clear_draft_flag": "The generator would skip drafts, so their flag is removed in the copy.",
    "inputs": "Whatever is named here, the agent can learn.",
}
_BUILD_TO_FILL_IN: Final = """
# A build runs one fixed command on a copy of its inputs, without a network. Fill this in:
#
# [builds.preview]
# image = "fumehood-python"  # Or fumehood-node, or any image that has `sh`.
# command = ["python3", "-m", "unittest"]
# inputs = ["src", "tests"]  # Whatever is named here, the agent can learn.
# output = "out"  # Optional: a directory that the agent may read afterwards."""


def policy_text(proposal: Proposal, root: str) -> str:
    lines = [
        "# What an agent may do here. Whatever is not granted is refused.",
        "# After an edit, run `fumehood policy approve`.",
        *_keys({"version": 1, "root": root if root != "." else None}),
        *_table("files", {"read": proposal.read, "deny": proposal.deny}),
    ]
    if proposal.locales:
        flag = proposal.draft_flag or None
        posts = {"accept": "owner", "draft_flag": flag, "locales": proposal.locales}
        lines += _table("posts", posts)
    if proposal.pagespeed:
        lines += _table("metrics", {"pagespeed": proposal.pagespeed})
    if proposal.build:
        build = dict.fromkeys(_BUILD_ORDER) | proposal.build
        lines += _table("builds.preview", build, *proposal.notes)
    else:
        lines.append(_BUILD_TO_FILL_IN)
    return "\n".join(lines) + "\n"


def _table(name: str, table: Mapping[str, Any], *comments: str | None) -> Iterator[str]:
    below = {key: table[key] for key in _SUBTABLES if key in table}
    yield ""
    yield from _comments(*comments)
    yield f"[{name}]"
    yield from _keys({key: value for key, value in table.items() if key not in below})
    for key, value in below.items():
        yield from _table(f"{name}.{key}", value, _EXPLANATIONS.get(key))


def _keys(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if value is not None:
            yield from _comments(_EXPLANATIONS.get(key))
            yield f"{tomlkit.key(key).as_string()} = {_value(value, _WIDTH - len(key) - 3)}"


def _value(value: Any, room: int) -> str:
    if isinstance(value, dict):
        inline = tomlkit.inline_table()
        inline.update(value)
        return inline.as_string()
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(value)
        return array.multiline(len(array.as_string()) > room).as_string()
    return str(tomlkit.item(value).as_string())


def _comments(*texts: str | None) -> Iterator[str]:
    for text in filter(None, texts):
        yield from (f"# {line}" for line in textwrap.wrap(text, _WIDTH - 2))
