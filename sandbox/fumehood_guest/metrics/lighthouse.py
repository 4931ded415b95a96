"""Takes the figures out of one Lighthouse result, of any version from 4 on."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Final, NamedTuple

from fumehood_common.messages import camel_case
from fumehood_common.messages.summariser import (
    Opportunity,
    RatedFieldValues,
    RatedLabValues,
    Rating,
    Report,
)
from fumehood_guest.metrics import times
from fumehood_guest.metrics.answer import label

OPPORTUNITIES: Final = 5
_AUDITS: Final = {
    "fcp_ms": ["first-contentful-paint"],
    "lcp_ms": ["largest-contentful-paint"],
    "tbt_ms": ["total-blocking-time"],
    "inp_ms": ["interaction-to-next-paint", "experimental-interaction-to-next-paint"],
    "cls": ["cumulative-layout-shift"],
    "speed_index_ms": ["speed-index"],
    "server_response_ms": ["server-response-time", "time-to-first-byte"],
    "total_bytes": ["total-byte-weight"],
}
_FIELD_METRICS: Final = {
    "fcp_ms": ["FIRST_CONTENTFUL_PAINT_MS"],
    "lcp_ms": ["LARGEST_CONTENTFUL_PAINT_MS"],
    "tbt_ms": [],
    "inp_ms": ["INTERACTION_TO_NEXT_PAINT", "EXPERIMENTAL_INTERACTION_TO_NEXT_PAINT"],
    "cls": ["CUMULATIVE_LAYOUT_SHIFT_SCORE"],
    "fid_ms": ["FIRST_INPUT_DELAY_MS"],
    "ttfb_ms": ["EXPERIMENTAL_TIME_TO_FIRST_BYTE"],
}
# The highest values that are still good, and still not poor.
_THRESHOLDS: Final = {
    "fcp_ms": (1800, 3000),
    "lcp_ms": (2500, 4000),
    "tbt_ms": (200, 600),
    "inp_ms": (200, 500),
    "cls": (0.1, 0.25),
    "fid_ms": (100, 300),
    "ttfb_ms": (800, 1800),
}
_RATINGS: Final[tuple[Rating, ...]] = ("good", "needs-improvement", "poor")
_CREDENTIALS: Final = re.compile(r"(?<=//)[^/?#]*@")
_SECRET_PARAMETER: Final = re.compile(
    r"([?&#;][\w.-]{0,60}(?:auth|bypass|code|key|mail|pass|secret|sess|sig|token|user)[\w.-]*=)[^&#]*",
    re.IGNORECASE,
)


class Measurement(NamedTuple):
    page: str
    """The URL with nothing hidden, which tells pages apart."""
    moment: datetime
    setup: tuple[str, str]
    """The major version and the throttling method; figures compare well only within one."""
    advice: frozenset[str]
    """The ids of all opportunities, also those that are not shown."""
    report: Report
    """What the agent is shown, still without `change`."""


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def tidy(name: str, value: float) -> float:
    return float(f"{value:.6g}") if name in ("cls", "score") else round(value, 3)


def read_report(result: Any, reply: Any, source: str) -> Measurement:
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
    if failed := ", ".join(map(camel_case, erred)):
        notes.append(f"Lighthouse failed to measure {failed}.")
    if mode == "snapshot":
        score = None
        notes.append("A snapshot times nothing, so the score in its file is left out.")
    page, origin = dig(reply, "loadingExperience"), dig(reply, "originLoadingExperience")
    if dig(page, "origin_fallback"):
        page, origin = None, origin or page
        notes.append("This page has no field data of its own; originField is the whole site's.")
    opportunities = _opportunities(audits)
    report = Report(
        url=_without_secrets(url),
        requested_url=_url(result.get("requestedUrl")),
        form_factor=device if device in ("mobile", "desktop") else None,
        mode=mode if mode in ("timespan", "snapshot") else "navigation",
        time=moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        lighthouse_version=version,
        source=label(source, 300),
        score=score if score is not None and score <= 1 else None,
        lab=RatedLabValues(**_tidied(lab), ratings=_ratings(lab)),
        field=_field(page),
        origin_field=_field(origin),
        opportunities=opportunities[:OPPORTUNITIES],
        opportunity_count=len(opportunities),
        change=None,
        notes=notes,
    )
    throttling = _text(dig(settings, "throttlingMethod"), 20) or "simulate"
    setup = ((version or "").partition(".")[0], throttling)
    advice = frozenset(item.id for item in opportunities[:100])
    return Measurement(url, moment, setup, advice, report)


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
    url = _text(value, 2000)
    return url and _without_secrets(url)


def _without_secrets(url: str) -> str:
    """The rest of the query stays: the owner chose this URL, and a query can tell pages apart."""
    return label(_SECRET_PARAMETER.sub(r"\1{hidden}", _CREDENTIALS.sub("", url)), 300)


def _warning(text: object) -> str:
    return label(re.sub(r"\?[^\s)]+", "", _CREDENTIALS.sub("", str(text)[:2000])), 200)


def _tidied(values: dict[str, float | None]) -> dict[str, float | None]:
    return {name: value and tidy(name, value) for name, value in values.items()}


def _ratings(values: dict[str, float | None]) -> dict[str, Rating]:
    return {
        camel_case(name): _RATINGS[sum(value > bound for bound in _THRESHOLDS[name])]
        for name, value in values.items()
        if value is not None and name in _THRESHOLDS
    }


def _field(experience: Any) -> RatedFieldValues | None:
    values = {
        name: _number(*(dig(experience, "metrics", key, "percentile") for key in keys))
        for name, keys in _FIELD_METRICS.items()
    }
    if all(value is None for value in values.values()):
        return None
    if values["cls"]:
        values["cls"] /= 100  # The API sends it in hundredths.
    overall = _text(dig(experience, "overall_category"), 20)
    return RatedFieldValues(**_tidied(values), ratings=_ratings(values), overall=overall)


def _opportunities(audits: dict[str, Any]) -> list[Opportunity]:
    found: list[Opportunity] = []
    for name, audit in audits.items():
        score, details = _number(dig(audit, "score")), dig(audit, "details")
        gains = [dig(audit, "metricSavings", metric) for metric in ("LCP", "FCP", "TBT", "INP")]
        savings = map(_number, [dig(details, "overallSavingsMs"), *gains])
        ms = max((saving for saving in savings if saving is not None), default=None)
        cls = _number(dig(audit, "metricSavings", "CLS"))
        wasted = dig(details, "debugData", "wastedBytes")
        size = _number(dig(details, "overallSavingsBytes"), wasted)
        if score is None or score >= 1 or not (ms or size or cls):
            continue
        items = dig(details, "items")
        culprit = _url(dig(items[0], "url")) if isinstance(items, list) and items else None
        found.append(Opportunity(
            id=label(name, 60),
            title=_text(audit.get("title"), 100),
            savings_ms=ms and round(ms),
            savings_bytes=size and round(size),
            savings_cls=cls and tidy("cls", cls),
            resource=culprit and label(re.split("[?#;]", culprit)[0], 150),
        ))  # fmt: skip
    # Some versions carry an audit under both its old and its new id.
    return sorted({o.title or o.id: o for o in found}.values(), key=_gain, reverse=True)


def _gain(opportunity: Opportunity) -> tuple[float, float]:
    # A shift of 0.1 and a paint at 2,500 ms each use up one "good" threshold.
    shift_as_ms = (opportunity.savings_cls or 0) * 25_000
    return max(opportunity.savings_ms or 0, shift_as_ms), opportunity.savings_bytes or 0
