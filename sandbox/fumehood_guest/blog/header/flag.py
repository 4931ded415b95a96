"""The header fields that hide a post: reading them, and setting the policy's."""

import json
import re
from collections.abc import Mapping
from typing import Final, TypeAlias

from fumehood_guest.blog.header.fields import LINE_END, as_text, invalid
from fumehood_guest.blog.header.parser import Header, cut, try_parse

Flag: TypeAlias = Mapping[str, str | bool]

USUAL_FLAGS: Final = (("draft", "true"), ("published", "false"), ("status", "draft"))
_BOOLEANS: Final = {"yes": "true", "on": "true", "1": "true", "no": "false", "off": "false"}


def is_pelicans(flag: Flag) -> bool:
    """Whether this is a Pelican site: no other generator's draft flag is `Status`."""
    return "status" in map(str.lower, flag)


def is_draft(header: Header, flag: Flag) -> bool:
    """Whether the header has the policy's draft flag, or one of the usual ones."""

    def holds(name: str, wanted: str) -> bool:
        value = header.text(name).lower()
        return wanted in (value, _BOOLEANS.get(value))

    own = [(name.lower(), str(value).lower()) for name, value in flag.items()]
    return any(holds(*pair) for pair in USUAL_FLAGS) or (bool(own) and all(holds(*p) for p in own))


def with_flag(text: str, header: Header, flag: Flag) -> str:
    """Puts the flag first, where even a parser that gives up early sees it."""
    names = {name.lower() for name in flag}
    ending = found[0] if (found := LINE_END.search(text)) else "\n"
    added = "".join(_field_source(header.format, *field, ending) for field in flag.items())
    rest = cut(text, header, names, keep_lines=False)[header.start :]
    # Most generators see no header, and so no flag, after a blank line or a byte-order mark.
    flagged = text[header.top : header.start] + added + rest
    expected = {name: field.value for name, field in header.fields.items()}
    expected |= {name.lower(): as_text(value) for name, value in flag.items()}
    # Parse the result, to be sure that the flag is set and that nothing else has changed.
    after = try_parse(flagged)
    if (
        not flag
        or not after
        or {name: field.value for name, field in after.fields.items()} != expected
        or flagged[after.end :] != text[header.end :]
    ):
        message = "The draft flag cannot be set in this header. Use one unindented field a line."
        raise invalid(message, field=next(iter(flag), None))
    return flagged


def _field_source(format: str, name: str, value: str | bool, ending: str) -> str:
    quoted = json.dumps(value, ensure_ascii=False)
    bare = str(as_text(value))
    # Pelican keeps the quotes of a YAML string, so a plain word goes without.
    is_word = re.fullmatch(r"(?i)(?!(?:true|false|yes|no|on|off|null|y|n)$)[a-z]+", bare)
    return {
        "YAML": f"{name}: {bare if is_word else quoted}{ending}",
        "TOML": f"{name} = {quoted}{ending}",
        "JSON": f"{ending}  {json.dumps(name)}: {quoted},",
        "Pelican": f"{name}: {bare}{ending}",
        "reST": f":{name}: {bare}{ending}",
    }[format]
