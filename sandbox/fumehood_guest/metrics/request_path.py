"""Turns a request target, which a stranger wrote, into a path that an agent may see.

Counting and filtering see only the outcome, so a filter cannot probe for what was removed.
"""

import re
from typing import Final
from urllib.parse import quote

MAX_LENGTH: Final = 200
NO_PATH: Final = "(no path)"
_CUT: Final = "{cut}"
_ORDINARY: Final = re.compile(r"/[\w/~-]*+(?:(?:\.(?!\d)|%[89A-F][0-9A-F])[\w/~-]*+)*", re.ASCII)
_PATH: Final = re.compile(r"(?:[A-Za-z]++://[^/?#]*+|(?=/))([^?#]*+)")
_ESCAPE: Final = re.compile(r"(?:%|\\x|\\u00)([0-9A-Fa-f]{2})")
_PRIVATE: Final = [
    (re.compile(pattern, re.IGNORECASE), mask)
    for pattern, mask in (
        (r"((?:[;&]|%(?:25)?3F)(?=.*(?:=|%(?:25)?3D))|%(?:25)?3F(?=[^/])).*", r"\1{query}"),
        (r"(?<=//)[^/]*@[^/]*", "{address}"),
        # `logo@2x.png` is an image.
        (r"(?<![\w.+%-])[\w.+%-]+(?:@|%40|%2540)(?!\dx\.)[\w.-]+\.[a-z]{2,}", "{address}"),
        (r"\d{1,3}(?:\.\d{1,3}){3}", "{address}"),
        (r"(?:[\da-f]{0,4}(?::|%3A)){3,}[\da-f]{0,4}|[\da-f]{1,4}::[\da-f]{1,4}", "{address}"),
    )
]


def clean(target: str) -> str:
    if len(target) <= MAX_LENGTH and _ORDINARY.fullmatch(target):
        return target
    if not (found := _PATH.match(target)):
        return NO_PATH
    # With room to spare, so that an address that straddles the cut is still recognised.
    path = _ESCAPE.sub(lambda escape: "%" + escape[1].upper(), found[1][: 4 * MAX_LENGTH])
    path = quote(path, safe="/%:@!$&'()*+,;=|[]{}", errors="replace")[: 2 * MAX_LENGTH]
    for pattern, mask in _PRIVATE:
        path = pattern.sub(mask, path)
    return path[: MAX_LENGTH - len(_CUT)] + _CUT if len(path) > MAX_LENGTH else path or "/"
