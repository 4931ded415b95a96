"""Takes the figures out of one Lighthouse result, of any version from 4 on."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Final, NamedTuple

from fumehood_guest.metrics import times
from fumehood_guest.metrics.answer import Json, label

OPPORTUNITIES: Final = 5
_AUDITS: Final = {
    "fcpMs": ["first-contentful-paint"],
    "lcpMs": ["largest-contentful-paint"],
    "tbtMs": ["total-blocking-time"],
    "inpMs": ["interaction-to-next-paint", "experimental-interaction-to-next-paint"],
    "cls": ["cumulative-layout-shift"],
    "speedIndexMs": ["speed-index"],
    "serverResponseMs": ["server-response-time", "time-to-first-byte"],
    "totalBytes": ["total-byte-weight"],
}
_FIELD_METRICS: Final = {
    "fcpMs": ["FIRST_CONTENTFUL_PAINT_MS"],
    "lcpMs": ["LARGEST_CONTENTFUL_PAINT_MS"],
    "tbtMs": [],
    "inpMs": ["INTERACTION_TO_NEXT_PAINT", "EXPERIMENTAL_INTERACTION_TO_NEXT_PAINT"],
    "cls": ["CUMULATIVE_LAYOUT_SHIFT_SCORE"],
    "fidMs": ["FIRST_INPUT_DELAY_MS"],
    "ttfbMs": ["EXPERIMENTAL_TIME_TO_FIRST_BYTE"],
}
# The highest values that are still good, and still not poor.
_THRESHOLDS: Final = {
    "fcpMs": (1800, 3000),
    "lcpMs": (2500, 4000),
    "tbtMs": (200, 600),
    "inpMs": (200, 500),
    "cls": (0.1, 0.25),
    "fidMs": (100, 300),
    "ttfbMs": (800, 1800),
}
_RATINGS: Final = ("good", "needs-improvement", "poor")
_CREDENTIALS: Final = re.compile(r"(?<=//)[^/?#]*@")
_SECRET_PARAMETER: Final = re.compile(
    r"([?&#;][\w.-]{0,60}(?:auth|bypass|code|key|mail|pass|secret|sess|sig|token|user)[\w.-]*=)[^&#]*",
    re.IGNORECASE,
)


class Report(NamedTuple):
    page: str
    """The URL with nothing hidden, which tells pages apart."""
    moment: datetime
    setup: tuple[str, str]
    """The major version and the throttling method; figures compare well only within one."""
    advice: frozenset[str]
    """The ids of all opportunities, also those that are not shown."""
    shown: Json


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def tidy(name: str, value: float) -> float:
    return float(f"{value:.6g}") if name in ("cls", "score") else round(value, 3)


def read_report(result: Any, reply: Any, source: str) -> Report:
    """`reply` is the PageSpeed Insights reply around the result. Raises ValueError."""
    if not isinstance(audits := dig(result, "audits"), dict):
        raise ValueError("It is not a Lighthouse report, a user flow or a PageSpeed reply.")
    if (code := dig(result, "runtimeError", "code")) not in (None, "NO_ERROR"):
        raise ValueError(f"Lighthouse could not measure the page: {label(str(code), 60)}.")
    url = _text(result.get("finalDisplayedUrl") or result.get("finalUrl"), 2000)
    if not url or times.from_text(time := str(result.get("fetchTime"))) < 0:
        raise ValueError("The report has no final URL or no valid fetchTime.")
    moment = datetime.fromisoformat(time)
    moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    settings = result.get("configSettings")
    device = dig(settings, "formFactor") or dig(settings, "emulatedFormFactor")
    mode = result.get("gatherMode")
    version = _text(result.get("lighthouseVersion"), 20)
    lab = {
        name: _number(*(dig(audits, i, key) for i in ids for key in ("numericValue", "rawValue")))
        for name, ids in _AUDITS.items()
    }
    performance = dig(result, "categories", "performance")
    if not performance and all(value is None for value in lab.values()):
        raise ValueError("The report was made without the performance category.")
    score = _number(dig(performance, "score"))
    warnings = result.get("runWarnings")
    notes = [_warning(text) for text in (warnings[:2] if isinstance(warnings, list) else ())]
    erred = (n for n, ids in _AUDITS.items() if dig(audits, ids[0], "scoreDisplayMode") == "error")
    if failed := ", ".join(erred):
        notes.append(f"Lighthouse failed to measure {failed}.")
    if mode == "snapshot":
        score = None
        notes.append("A snapshot times nothing, so the score in its file is left out.")
    page, origin = dig(reply, "loadingExperience"), dig(reply, "originLoadingExperience")
    if dig(page, "origin_fallback"):
        page, origin = None, origin or page
        notes.append("This page has no field data of its own; originField is the whole site's.")
    opportunities = _opportunities(audits)
    shown = {
        "url": _url(url),
        "requestedUrl": _url(result.get("requestedUrl")),
        "formFactor": device if device in ("mobile", "desktop") else None,
        "mode": mode if mode in ("timespan", "snapshot") else "navigation",
        "time": moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "lighthouseVersion": version,
        "source": label(source, 300),
        "score": score if score is not None and score <= 1 else None,
        "lab": _rated(lab),
        "field": _field(page),
        "originField": _field(origin),
        "opportunities": opportunities[:OPPORTUNITIES],
        "opportunityCount": len(opportunities),
        "notes": notes,
    }
    throttling = _text(dig(settings, "throttlingMethod"), 20) or "simulate"
    setup = ((version or "").partition(".")[0], throttling)
    return Report(url, moment, setup, frozenset(item["id"] for item in opportunities[:100]), shown)


def _number(*candidates: Any) -> float | None:
    """The first that can be a measurement. `rawValue` may be a boolean."""
    for candidate in candidates:
        with suppress(TypeError, ValueError, OverflowError):
            if not isinstance(candidate, bool) and 0 <= (number := float(candidate)) < 1e12:
                return number
    return None


def _text(value: object, limit: int) -> str | None:
    return label(value, limit) if isinstance(value, str) and value else None


def _url(value: object) -> str | None:
    """The owner chose this URL, and its query can tell pages apart; only secrets are removed."""
    url = _text(value, 2000)
    return url and label(_SECRET_PARAMETER.sub(r"\1{hidden}", _CREDENTIALS.sub("", url)), 300)


def _warning(text: object) -> str:
    return label(re.sub(r"\?[^\s)]+", "", _CREDENTIALS.sub("", str(text)[:2000])), 200)


def _rated(values: dict[str, float | None]) -> Json:
    known = {name: value for name, value in values.items() if value is not None}
    ratings = {
        name: _RATINGS[sum(value > bound for bound in _THRESHOLDS[name])]
        for name, value in known.items()
        if name in _THRESHOLDS
    }
    return (
        values | {name: tidy(name, value) for name, value in known.items()} | {"ratings": ratings}
    )


def _field(experience: Any) -> Json | None:
    values = {
        name: _number(*(dig(experience, "metrics", key, "percentile") for key in keys))
        for name, keys in _FIELD_METRICS.items()
    }
    if all(value is None for value in values.values()):
        return None
    if values["cls"]:
        values["cls"] /= 100  # The API sends it in hundredths.
    return _rated(values) | {"overall": _text(dig(experience, "overall_category"), 20)}


def _opportunities(audits: Json) -> list[Json]:
    found: list[Json] = []
    for name, audit in audits.items():
        score, details = _number(dig(audit, "score")), dig(audit, "details")
        gains = [dig(audit, "metricSavings", metric) for metric in ("LCP", "FCP", "TBT", "INP")]
        known = [
            n for n in map(_number, [dig(details, "overallSavingsMs"), *gains]) if n is not None
        ]
        ms, cls = max(known, default=None), _number(dig(audit, "metricSavings", "CLS"))
        size = _number(
            dig(details, "overallSavingsBytes"), dig(details, "debugData", "wastedBytes")
        )
        if score is None or score >= 1 or not (ms or size or cls):
            continue
        items = dig(details, "items")
        culprit = _url(dig(items[0], "url")) if isinstance(items, list) and items else None
        found.append({
            "id": label(name, 60),
            "title": _text(audit.get("title"), 100),
            "savingsMs": ms and round(ms),
            "savingsBytes": size and round(size),
            "savingsCls": cls and tidy("cls", cls),
            "resource": culprit and label(re.split("[?#;]", culprit)[0], 150),
        })  # fmt: skip
    # Some versions carry an audit under both its old and its new id.
    return sorted({o["title"] or o["id"]: o for o in found}.values(), key=_gain, reverse=True)


def _gain(opportunity: Json) -> tuple[float, float]:
    # A shift of 0.1 and a paint at 2,500 ms each use up one "good" threshold.
    shift_as_ms = (opportunity["savingsCls"] or 0) * 25_000
    return max(opportunity["savingsMs"] or 0, shift_as_ms), opportunity["savingsBytes"] or 0
