import time

import pytest

from fumehood_common.refusal import Refusal
from fumehood_guest.metrics import tally
from guest.metrics.metrics_support import NOON, line, log_reader, paths, summarise

DAY = 86_400


@pytest.mark.parametrize(
    ("filters", "wanted"),
    [
        ({"since": "2026-03-15"}, {"/noon", "/next"}),
        ({"until": "2026-03-15"}, {"/before", "/noon"}),
        ({"since": "2026-03-15", "until": "2026-03-15"}, {"/noon"}),
        ({"since": "2026-03-15T15:00:00+03:00"}, {"/noon", "/next"}),
        ({"until": "2026-03-15T12:00:00Z"}, {"/before"}),
        ({"since": "2026-03-15 12:00:01"}, {"/next"}),
        ({"since": "2d", "until": "24h"}, {"/noon"}),
        ({"path": "/n"}, {"/noon", "/next"}),
        ({"path": "no"}, {"/noon"}),
        ({"path": "https://blog.example/be"}, {"/before"}),
        ({"path": "/absent"}, set()),
    ],
)
def test_filters(tmp_path, monkeypatch, filters, wanted):
    monkeypatch.setattr(time, "time", lambda: NOON + 1.25 * DAY)
    text = line("/next", at=NOON + DAY // 2) + line("/before", at=NOON - DAY) + line("/noon")
    assert set(paths(summarise(tmp_path, text, **filters)["topPaths"])) == wanted


@pytest.mark.parametrize("field", ["since", "until"])
@pytest.mark.parametrize("value", ["03/04/2026", "2026-02-30", "soon", "0001-01-01T00:00+14:00"])
def test_a_bad_time_names_the_field_and_the_forms(tmp_path, field, value):
    with pytest.raises(Refusal, match=f"`{field}` must be a date.*24h") as refusal:
        log_reader(tmp_path)(**{field: value})
    assert refusal.value.code == "INVALID_ARGUMENTS"


def test_a_backward_period_is_refused(tmp_path):
    with pytest.raises(Refusal, match="earlier"):
        log_reader(tmp_path)("2026-03-16", "2026-03-14")


def test_the_series_shows_when_a_page_got_slower(tmp_path):
    text = line(tail=" rt=0.010") + line(status=404, tail=" rt=0.030")
    text += line(status=503, at=NOON + 20 * DAY, tail=" rt=2.000") + line(at=NOON + 20 * DAY)
    summary = summarise(tmp_path, text)
    first, quiet, *_, last = (list(point.values()) for point in summary["series"])
    assert (summary["stepSeconds"], len(summary["series"])) == (DAY, 21)
    assert first == ["2026-03-15T00:00:00Z", 2, 1, 0, 20]
    assert quiet == ["2026-03-16T00:00:00Z", 0, 0, 0, None]
    assert last == ["2026-04-04T00:00:00Z", 2, 0, 1, 2000]
    assert summary["slowest"] == [{"path": "/", "requests": 3, "meanMs": 680, "maxMs": 2000}]


def test_what_is_approximate_says_so(tmp_path, monkeypatch):
    text = "".join(
        line(f"/{n}" if n % 4 else "/busy", 404, tail=f" rt={1 + n / 1000:.3f}")
        for n in range(6000)
    )
    exact = summarise(tmp_path, text)
    assert exact["approximate"] == {}
    for limit in ("MAX_PATHS", "MAX_MISSING_PATHS", "MAX_TIMED_PATHS", "MAX_DURATIONS"):
        monkeypatch.setattr(tally, limit, 700)
    rough = log_reader(tmp_path)()
    assert set(rough["approximate"]) == {
        *("topPaths", "notFound", "slowest", "p50Ms", "p95Ms", "p99Ms")
    }
    assert rough["topPaths"][0] == exact["topPaths"][0] == {"path": "/busy", "requests": 1500}
    assert (rough["slowest"], rough["series"]) == (exact["slowest"], exact["series"])
    assert rough["p95Ms"] == pytest.approx(exact["p95Ms"], rel=0.005)


def test_the_largest_answer_fits_and_says_what_is_cut(tmp_path):
    for number in range(25):
        (tmp_path / f"{'ş' * 100}{number}").write_text(f"{number} is no request\n")
    text = "".join(
        line(f"/{n}{'a' * 300}", status, at=NOON + n % 48 * 60, tail=" rt=1.234")
        for n in range(100, 1000)
        for status in (n, 404)
    )
    summary = summarise(tmp_path, text)
    assert len(summary["topPaths"]) < tally.ROWS
    assert "Narrow `path`" in " ".join(summary["notes"])
