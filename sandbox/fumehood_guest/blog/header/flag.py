"""The header fields that hide a post: reading them, and setting the policy's."""

import json
import re
from collections.abc import Mapping
from typing import Final, TypeAlias

from fumehood_common.refusal import Refusal
from fumehood_guest.blog.header.fields import LINE_END, invalid, plain
from fumehood_guest.blog.header.parser import Header, cut, parse

Flag: TypeAlias = Mapping[str, str | bool]

_USUAL: Final = (("draft", "true"), ("published", "false"), ("status", "draft"))
_BOOLEANS: Final = {"yes": "true", "on": "true", "1": "true", "no": "false", "off": "false"}


def is_pelicans(flag: Flag) -> bool:
    """Pelican is known by its draft flag."""
    return "status" in map(str.lower, flag)


def is_draft(header: Header, flag: Flag) -> bool:
    """Goes by the policy's flag, and by those that the generators know."""

    def holds(name: str, wanted: str) -> bool:
        value = header.text(name).lower()
        return wanted in (value, _BOOLEANS.get(value))

    own = [(name.lower(), str(value).lower()) for name, value in flag.items()]
    return any(holds(*pair) for pair in _USUAL) or (bool(own) and all(holds(*p) for p in own))


def with_flag(text: str, header: Header, flag: Flag) -> str:
    """Puts the flag first, where even a parser that gives up early sees it."""
    names = {name.lower() for name in flag}
    ending = found[0] if (found := LINE_END.search(text)) else "\n"
    added = "".join(_spell(header.format, *field, ending) for field in flag.items())
    rest = cut(text, header, names, keep_lines=False)[header.start :]
    # Most generators see no header, and so no flag, after a blank line or a byte-order mark.
    flagged = text[header.top : header.start] + added + rest
    expected = {name: field.value for name, field in header.fields.items()}
    expected |= {name.lower(): plain(value) for name, value in flag.items()}
    try:
        after = parse(flagged)
    except Refusal:
        after = None
    if (
        not flag
        or not after
        or {name: field.value for name, field in after.fields.items()} != expected
        or flagged[after.end :] != text[header.end :]
    ):
        message = "The draft flag cannot be set in this header. Use one unindented field a line."
        raise invalid(message, field=next(iter(flag), None))
    return flagged


def _spell(format: str, name: str, value: str | bool, ending: str) -> str:
    quoted = json.dumps(value, ensure_ascii=False)
    bare = str(plain(value))
    # Pelican keeps the quotes of a YAML string, so a plain word goes without.
    is_word = re.fullmatch(r"(?i)(?!(?:true|false|yes|no|on|off|null|y|n)$)[a-z]+", bare)
    return {
        "YAML": f"{name}: {bare if is_word else quoted}{ending}",
        "TOML": f"{name} = {quoted}{ending}",
        "JSON": f"{ending}  {json.dumps(name)}: {quoted},",
        "Pelican": f"{name}: {bare}{ending}",
        "reST": f":{name}: {bare}{ending}",
    }[format]
