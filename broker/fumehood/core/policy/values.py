"""The kinds of value in a policy. No message repeats the value: an agent may see it."""

import re
from collections.abc import Mapping
from typing import Annotated, Final, NamedTuple

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

from fumehood.core.policy.patterns import compile_deny
from fumehood_common.durations import SECONDS_IN, read_amount
from fumehood_common.paths import normalize

_SECONDS: Final = {
    name: SECONDS_IN[name[0]]
    for name in "s sec second seconds m min minute minutes h hour hours".split()  # noqa: SIM905
}
_BYTES: Final = {
    **{f"{prefix}ib": 1024**power for power, prefix in enumerate("kmg", 1)},
    **{f"{prefix}b": 1000**power for power, prefix in enumerate("kmg", 1)},
}
_TEXT: Final = WithJsonSchema({"type": "string"})
POST_EXTENSIONS: Final = (".md", ".mdx", ".markdown", ".rst")


class Rate(NamedTuple):
    calls: int
    seconds: int

    def __str__(self) -> str:
        return f"{self.calls}/{ {1: 'second', 60: 'minute', 3600: 'hour'}[self.seconds] }"


def _quantity(value: object, units: Mapping[str, int], example: str) -> float:
    amount = read_amount(str(value).strip().lower(), r"(\d{1,9}(?:\.\d+)?) *([a-z]+)", units)
    if not amount:
        raise ValueError(f"write a number above 0 and its unit in quotes, such as {example}")
    return amount


def _rate(value: object) -> Rate:
    found = re.fullmatch(r"([1-9]\d{0,9}) */ *([a-z]+)", str(value).strip().lower())
    if not found or found[2] not in _SECONDS:
        raise ValueError('write calls per second, minute or hour, such as "5/minute"')
    return Rate(int(found[1]), _SECONDS[found[2]])


def _path_in_root(value: str) -> str:
    if value.startswith(("/", "~")) or ".." in value.split("/"):
        raise ValueError('write a path inside `root` and relative to it, such as "content/posts"')
    if re.search(r"[*?\\]", value):
        raise ValueError("name one file or directory, with / between the names and no wildcard")
    return normalize(value) or ""


def _deny_pattern(value: str) -> str:
    compile_deny("", value)
    return value


def _post_pattern(value: str) -> str:
    rest = value.replace("{slug}", "", 1).replace("{date}", "", 1)
    if "{slug}" not in value or re.search("[{}]", rest):
        raise ValueError('it needs {slug} once and may have {date}: "content/posts/{slug}.md"')
    if not value.lower().endswith(POST_EXTENSIONS):
        raise ValueError(f"it must end in one of {', '.join(POST_EXTENSIONS)}")
    return _path_in_root(value)


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(advice)
        return value

    return AfterValidator(check)


def format_size(size: int) -> str:
    unit = "GiB" if size >= 1024**3 else "MiB"
    return f"{size / _BYTES[unit.lower()]:.4g}{unit}"


Seconds = Annotated[
    float, PlainValidator(lambda value: _quantity(value, _SECONDS, '"90s" or "2m"')), _TEXT
]
Bytes = Annotated[
    int, PlainValidator(lambda value: int(_quantity(value, _BYTES, '"512MiB" or "1GiB"'))), _TEXT
]
RateValue = Annotated[Rate, PlainValidator(_rate), _TEXT]
Text = Annotated[
    str, _matching(r"[^\x00\ufffd]*", "save the file as UTF-8, without NUL characters")
]
Filled = Annotated[Text, Field(min_length=1)]
Reason = Annotated[Text, _matching(r"(?s).*\S.*", "say why this finding does no harm")]
Name = Annotated[
    str, _matching(r"[A-Za-z0-9][\w.-]{0,34}", "use up to 35 letters, digits, - and _")
]
Variable = Annotated[str, _matching(r"[A-Za-z_]\w*", "use letters, digits and _")]
Image = Annotated[str, _matching(r"[a-z0-9][\w.:/@-]*", 'name an image, such as "fumehood-hugo"')]
PathInRoot = Annotated[Filled, AfterValidator(_path_in_root)]
DenyPattern = Annotated[Filled, AfterValidator(_deny_pattern)]
PostPattern = Annotated[Filled, AfterValidator(_post_pattern)]
