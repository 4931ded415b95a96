"""Compiles nginx's log_format or Apache's LogFormat. Raises ValueError with the reason."""

import re
import shlex
from collections.abc import Collection
from functools import lru_cache, partial
from typing import Final

from fumehood_guest.metrics import times
from fumehood_guest.metrics.layouts import COMMON_TIME, SIZE, STATUS, Layout, ReadTimes

_Clock = tuple[str, ReadTimes]

_NGINX_FIELD: Final = re.compile(r"(\$\w+|\$\{\w+\})")
_APACHE_FIELD: Final = re.compile(r"(%[<>!\d,]*(?:\{[^}]*\})?[<>]?(?:\^t[io]|[A-Za-z]))")
_ISO_TIME: Final = r"[\d-]{10}T[\d:]{8}(?:Z|[+-]\d\d:\d\d)"
_EPOCH: Final[_Clock] = (r"(?P<time>\d{9,19}(?:\.\d+)?)", partial(map, times.from_epoch))
# In each table the first field that the format has is the one that is used.
_CLOCKS: Final[dict[str, _Clock]] = {
    "$time_local": (f"(?P<time>{COMMON_TIME})", times.from_common_log),
    "%t": (rf"\[(?P<time>{COMMON_TIME})\]", times.from_common_log),
    "$time_iso8601": (f"(?P<time>{_ISO_TIME})", partial(map, times.from_text)),
    **dict.fromkeys(["$msec", "%{sec}t", "%{msec}t", "%{usec}t"], _EPOCH),
}
_REQUEST_LINES: Final = ("$request", "%r")
_TARGETS: Final = (*_REQUEST_LINES, "$request_uri", "$uri", "$document_uri", "%U")
_STATUSES: Final = ("$status", "%>s", "%s", "%<s")
_SIZES: Final = ("$body_bytes_sent", "%b", "%B", "$bytes_sent", "%O")
_MS_PER_UNIT: Final = {
    "$request_time": 1e3, "%D": 1e-3, "%{us}T": 1e-3, "%{ms}T": 1.0, "%{s}T": 1e3, "%T": 1e3,
}  # fmt: skip
_STRFTIME: Final = {"%Y": r"\d{4}", "%b": r"\w{3}", "%a": r"\w{3}", "%z": r"[+-]\d{4}"}
_DURATION: Final = r"(?P<duration>\d{1,12}(?:\.\d+)?|-)"
_COMPOSE_PREFIX: Final = r"(?:[\w.-]++ ++\| )?"


def compile_format(pasted: str) -> Layout:
    text = _unquote(pasted)
    pieces = (_NGINX_FIELD if _NGINX_FIELD.search(text) else _APACHE_FIELD).split(text)
    literals = [literal.replace("%%", "%") for literal in pieces[::2]]
    fields = [re.sub(r"^\$\{(\w+)\}", r"$\1", field) for field in pieces[1::2]]
    clocks = _CLOCKS | {
        f: _strftime(f[2:-2]) for f in fields if re.fullmatch(r"%\{.*%[dF].*%z\}t", f)
    }
    clock, target, status, size, duration = (
        _position(names, fields) for names in (clocks, _TARGETS, _STATUSES, _SIZES, _MS_PER_UNIT)
    )
    if clock is None:
        raise ValueError("it has no time with a zone ($time_local, $time_iso8601, $msec or %t)")
    if target is None:
        raise ValueError("it has no path ($request, $request_uri, $uri, %r or %U)")
    if status is None:
        raise ValueError("it has no status ($status or %>s)")
    following = fields[target + 1 : target + 2]
    if not literals[target + 1] and following not in ([], ["$is_args"], ["%q"]):
        raise ValueError(f"nothing parts {fields[target]} from the field after it")
    unit = 0.0 if duration is None else _MS_PER_UNIT[fields[duration]]
    clock_regex, read_times = clocks[fields[clock]]
    known = {clock: clock_regex, status: STATUS, size: SIZE, duration: _DURATION}
    regex = _COMPOSE_PREFIX + re.escape(literals[0])
    for index, field in enumerate(fields):
        stop = re.escape("".join(literals[index + 1 :])[:1] or "\n")
        if index == target:
            regex += _target(field, stop)
        elif index + 1 == target and not literals[target]:  # As in $host$request_uri.
            regex += "[^/]*+"
        else:
            regex += known.get(index) or _unused(field, stop)
        regex += re.escape(literals[index + 1])
    return Layout(regex + r"\s*", read_times, lambda n: None if n == "-" else float(n) * unit)


def _unquote(pasted: str) -> str:
    """The format itself, out of the directive and the quotes that the server's file has."""
    text = pasted.replace("\\\n", "").strip()
    if re.match(r"""log_format\s|LogFormat\s|'|".*\\"|"[^"]*"[\w\s;]*$""", text):
        words = shlex.split(text.removesuffix(";"), comments=True)
        if words[0] == "log_format":
            words = [word for word in words[2:] if not word.startswith("escape=")]
        elif words[0] == "LogFormat":
            words = words[1:2]
        elif "$" not in text:
            words = words[:1]
        text = "".join(words)
    return text.replace('\\"', '"').replace("\\t", "\t")


def _position(names: Collection[str], fields: list[str]) -> int | None:
    return next((fields.index(name) for name in names if name in fields), None)


def _strftime(layout: str) -> _Clock:
    layout = layout.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    codes = re.findall("%(.?)", layout)
    if len(set(codes) & set("YymbdaHMSz")) < len(codes):
        raise ValueError("its time may hold only %Y %y %m %b %d %a %H %M %S %z, each once")
    regex = re.sub("%.", lambda code: _STRFTIME.get(code[0], r"\d\d"), re.escape(layout))
    read_time = lru_cache(64)(partial(times.from_text, layout=layout))
    return f"(?P<time>{regex})", partial(map, read_time)


def _target(field: str, stop: str) -> str:
    path = f"(?P<target>[^ ?{stop}]*+)[^{stop}]*+"
    if field not in _REQUEST_LINES:
        return path
    return rf"\S++ {path} \S++" if stop == r"\ " else f"[^ {stop}]*+ *+{path}"


def _unused(field: str, stop: str) -> str:
    if field in ("$time_local", "%t", *_REQUEST_LINES) and stop == r"\ ":
        return r"\S++ \S++ \S++" if field in _REQUEST_LINES else r"\S++ \S++"
    if field.startswith("$upstream_") or "forwarded" in field.lower():  # Lists: "a, b : c".
        return f"(?>[^{stop}]*(?:(?:(?<=,) | : )[^{stop}]*)*)"
    return f"[^{stop}]*+"
