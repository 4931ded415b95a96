"""Finds characters that a person who reads a draft would not see."""

import re
from typing import Final

# Unicode's default-ignorable code points: tags, direction marks, joiners, fillers and selectors.
_INVISIBLE: Final = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    "\U000e0000-\U000e0fff]"
)
_EMOJI: Final = (
    "[\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u2b55\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
)
# Arabic, Syriac and the scripts of India, without the Arabic letter mark.
_JOINING_LETTER: Final = "[\u0620-\u0dff]"
_REGION_FLAGS: Final = "|".join(
    "".join(chr(0xE0000 + ord(letter)) for letter in f"{region}\x7f")
    for region in ("gbeng", "gbsct", "gbwls")
)
_ORDINARY: Final = re.compile(
    f"(?<=\U0001f3f4)(?:{_REGION_FLAGS})"
    f"|(?<={_EMOJI})(?:\ufe0f?\u200d(?={_EMOJI})|[\ufe0e\ufe0f])"
    "|(?<=[0-9#*])\ufe0f(?=\u20e3)"
    f"|(?<={_JOINING_LETTER})[\u200c\u200d]|\u200c(?={_JOINING_LETTER})"
    r"|(?<=[^\W\d_])\xad(?=[^\W\d_])"
)


def has_invisible(line: str) -> bool:
    """Those that ordinary writing needs, as in an emoji or a Persian word, do not count."""
    return bool(_INVISIBLE.search(line) and _INVISIBLE.search(_ORDINARY.sub("", line)))
