"""Random histories against a naive count, and random damage against the contract."""

import gzip
import json
import math
from collections import Counter
from datetime import UTC, datetime
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood_guest.metrics import files
from guest.metrics.metrics_support import (
    NOON,
    append,
    caddy_line,
    line,
    log_reader,
    paths,
    report,
    report_reader,
    save,
    summarise,
)

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
request = st.tuples(
    st.sampled_from(["/", "/a", "/a/b", "/c"]),
    st.sampled_from([200, 404, 500]),
    st.integers(0, 999),
    st.integers(0, 999) | st.integers(0, 10**8),
    st.integers(0, 5000),
)
ACTIONS = ["append", "append", "rotate", "truncate", "pack", "pack and remove", "expire"]
history = st.lists(st.tuples(st.sampled_from(ACTIONS), st.lists(request, max_size=6)), max_size=8)


def assert_matches(summary, rows):
    durations = sorted(row[4] for row in rows)
    assert summary["statuses"] == Counter(str(row[1]) for row in rows)
    assert paths(summary["topPaths"]) == Counter(row[0] for row in rows)
    assert paths(summary["notFound"]) == Counter(row[0] for row in rows if row[1] == 404)
    assert (summary["bytes"], summary["skippedLines"]) == (sum(row[2] for row in rows), 0)
    for name, share in (("p50Ms", 0.5), ("p95Ms", 0.95)):
        assert summary[name] == (durations[math.ceil(share * len(rows)) - 1] if rows else None)
    assert sum(point["requests"] for point in summary["series"]) == len(rows)
    for point in summary["series"]:
        start = datetime.fromisoformat(point["start"]).timestamp() - NOON
        assert point["requests"] == sum(0 <= r[3] - start < summary["stepSeconds"] for r in rows)


@quick
@given(history=history, chunk_bytes=st.sampled_from([37, 4096]), since=st.integers(0, 999))
def test_any_history_of_a_log_matches_a_naive_count(tmp_path_factory, history, chunk_bytes, since):
    folder = tmp_path_factory.mktemp("history")
    live, summary = folder / "access.log", log_reader(folder)
    since_text = datetime.fromtimestamp(NOON + since, UTC).isoformat()
    current, rotated = [], {}
    for step, (action, rows) in enumerate(history):
        if action == "rotate" and live.exists():
            rotated[live.rename(folder / f"access.log.{step}")], current = current, []
        elif action == "truncate":
            live.write_text("")
            current = []
        elif action.startswith("pack"):
            for old in filter(lambda file: file.exists(), rotated):
                old.with_name(old.name + ".gz").write_bytes(gzip.compress(old.read_bytes()))
                if action == "pack and remove":
                    old.unlink()
        elif action == "expire" and rotated:
            old, _ = rotated.popitem()
            old.unlink(missing_ok=True)
            old.with_name(old.name + ".gz").unlink(missing_ok=True)
        text = (line(*r[:3], NOON + r[3], f" rt={r[4] / 1000:.3f}", f"u{step}") for r in rows)
        append(live, "".join(text))
        current += rows
        everything = current + [row for old in rotated.values() for row in old]
        with patch.object(files, "CHUNK_BYTES", chunk_bytes):
            assert_matches(summary(), everything)
            chosen = [row for row in everything if row[3] >= since and row[0].startswith("/a")]
            assert_matches(summary(since_text, None, "/a"), chosen)


@quick
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 200), st.binary(max_size=4)), max_size=30))
def test_damaged_lines_never_spoil_their_neighbours(tmp_path_factory, damage):
    folder = tmp_path_factory.mktemp("damage")
    data = line("/whole").encode()
    for as_json, at, junk in damage:
        text = (caddy_line() if as_json else line(tail=" rt=0.100")).encode()
        data += text[:at] + junk + text[at + 1 :] + b"\n" + line("/whole").encode()
    (folder / "access.log").write_bytes(data)
    assert log_reader(folder)(path="/whole")["requests"] == len(damage) + 1
    assert log_reader(folder)()["requests"] > len(damage)


PIECES = (
    "$msec $uri $status $request $request_time %t %r %s %U %D %{%F%z}t %{ } % $ ' \" \\ [ ] ^ ("
)


@quick
@given(st.lists(st.sampled_from([*PIECES.split(), " ", "$msec $uri $status", "%t %U %s"])))
def test_any_format_leaves_the_built_in_layouts_working(tmp_path_factory, pieces):
    assert summarise(tmp_path_factory.mktemp("format"), line(), "".join(pieces))["requests"] == 1


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield value, key
        yield from places(inner)


def test_any_value_anywhere_gives_a_valid_answer(tmp_path):
    odd = [None, True, -1, 10**400, math.nan, math.inf, "\0\ud800" * 999, [], [[]], {"a": {}}]
    details = {"overallSavingsBytes": 5, "items": [{"url": "/a"}]}
    advice = {"a": {"score": 0, "title": "A", "metricSavings": {"CLS": 1}, "details": details}}
    result = report(day=2, audits=advice, runWarnings=["w"], gatherMode="", requestedUrl="/")
    field = {
        "metrics": {"CUMULATIVE_LAYOUT_SHIFT_SCORE": {"percentile": 1}},
        "overall_category": "",
    }
    reply = {"lighthouseResult": result, "loadingExperience": field, "steps": None, "error": None}
    record = json.loads(caddy_line())
    save(tmp_path, "earlier.json", report())
    latest, summary = report_reader(tmp_path), log_reader(tmp_path)
    for document, works in (
        (reply, lambda: latest()["reports"]),
        (record, lambda: (answer := summary())["requests"] + answer["skippedLines"] == 2),
    ):
        for parent, key in list(places(document)):
            original = parent[key]
            for parent[key] in odd:
                save(tmp_path, "odd.json", document)
                assert works()
            parent[key] = original
