import gzip
import json
from pathlib import Path

import pytest

from fumehood_common.refusal import Refusal
from guest.metrics.metrics_support import URL, log_reader, problems, report, report_reader, save

EXAMPLES = Path(__file__).parents[3] / "examples/metrics"


def only(directory, document):
    save(directory, "report.json", document)
    [row] = report_reader(directory)()["reports"]
    return row


def experience(lcp, **fields):
    values = {"LARGEST_CONTENTFUL_PAINT_MS": lcp, "CUMULATIVE_LAYOUT_SHIFT_SCORE": 16}
    return {"metrics": {name: {"percentile": n} for name, n in values.items()}, **fields}


def reply(page, **fields):
    sides = {"loadingExperience": page, "originLoadingExperience": experience(5000)}
    return {"lighthouseResult": report(**fields), **sides}


def test_version_four(tmp_path):
    old = report(None, finalUrl=URL, configSettings={"emulatedFormFactor": "desktop"})
    old["audits"] = {"first-contentful-paint": {"rawValue": 780}, "speed-index": {"rawValue": True}}
    row = only(tmp_path, old | {"runtimeError": {"code": "NO_ERROR"}})
    assert (row["url"], row["formFactor"], row["field"]) == (URL, "desktop", None)
    assert [row["lab"][name] for name in ("fcpMs", "lcpMs", "speedIndexMs")] == [780, None, None]


def test_zero_is_a_value_and_a_failed_audit_is_not(tmp_path):
    audits = {
        "total-blocking-time": {"numericValue": 0},
        "cumulative-layout-shift": {"numericValue": 2.5e-06},
        "first-contentful-paint": {"score": None, "scoreDisplayMode": "error"},
    }
    row = only(tmp_path, report(score=None, audits=audits))
    assert [row["lab"][name] for name in ("tbtMs", "cls", "fcpMs")] == [0, 2.5e-06, None]
    assert row["score"] is None and row["notes"] == ["Lighthouse failed to measure fcpMs."]


@pytest.mark.parametrize(
    ("lcp", "rating"),
    [(2500, "good"), (2500.1, "needs-improvement"), (4000, "needs-improvement"), (4001, "poor")],
)
def test_ratings(tmp_path, lcp, rating):
    assert only(tmp_path, report(lcp=lcp))["lab"]["ratings"] == {"lcpMs": rating}


def test_lab_page_and_origin_stay_apart(tmp_path):
    row = only(tmp_path, reply(experience("3000")))
    assert [row[side]["lcpMs"] for side in ("lab", "field", "originField")] == [2000, 3000, 5000]
    assert (row["field"]["cls"], row["field"]["inpMs"]) == (0.16, None)


def test_origin_data_is_not_passed_off_as_the_pages(tmp_path):
    row = only(tmp_path, reply(experience(5000, origin_fallback=True)))
    assert (row["field"], row["originField"]["lcpMs"]) == (None, 5000)


def test_opportunities_of_all_versions_biggest_first(tmp_path):
    items = [{"url": "https://cdn.example/a.js?key=MARKER"}]
    audits = {
        "old": {"score": 0.5, "details": {"overallSavingsMs": 300, "items": items}},
        "insight": {
            "score": 0,
            "metricSavings": {"LCP": 900},
            "details": {"debugData": {"wastedBytes": 70}, "items": {}},
        },
        "shift": {"score": 0, "metricSavings": {"CLS": 0.2}},
        "passed": {"score": 1, "metricSavings": {"TBT": 999}},
        "negative": {"score": 0.9, "details": {"overallSavingsMs": -500}},
    }
    found = only(tmp_path, report(audits=audits))["opportunities"]
    assert [(o["id"], o["savingsMs"], o["savingsBytes"], o["resource"]) for o in found] == [
        ("shift", None, None, None),
        ("insight", 900, 70, None),
        ("old", 300, None, "https://cdn.example/a.js"),
    ]


def test_each_mode_of_a_flow_is_kept(tmp_path):
    modes = ("navigation", "timespan", "snapshot")
    steps = [{"lhr": report(day=n, score=0, gatherMode=m)} for n, m in enumerate(modes, 1)]
    save(tmp_path, "flow.json", {"name": "Search", "steps": steps})
    rows = report_reader(tmp_path)()["reports"]
    assert {row["mode"]: row["score"] for row in rows} == {
        "navigation": 0,
        "timespan": 0,
        "snapshot": None,
    }
    assert not any(row["change"] for row in rows)


def test_latest_goes_by_the_reports_own_time(tmp_path):
    advice = {"images": {"score": 0, "metricSavings": {"LCP": 900}}}
    newest = reply(experience(3300), day=9, score=0.7, lcp=3500, audits=advice)
    save(tmp_path, "a.json", newest)
    save(tmp_path, "a-copy.json", newest["lighthouseResult"])
    save(tmp_path, "b.json", reply(experience(3000), fetchTime="2026-03-09T10:00:00+03:00"))
    save(tmp_path, "c.json", report(day=1, score=0.1))
    save(tmp_path, "d.json", report(day=20, device="desktop"))
    mobile, desktop = report_reader(tmp_path)()["reports"]
    change = mobile["change"]
    assert (change["previousTime"], change["score"]) == ("2026-03-09T07:00:00.000Z", -0.2)
    assert (change["lab"]["lcpMs"], change["lab"]["cls"]) == (1500, None)
    assert (change["field"]["lcpMs"], change["newOpportunities"]) == (300, ["images"])
    assert change["caveat"] is desktop["change"] is None


def test_a_change_across_versions_has_a_caveat(tmp_path):
    save(tmp_path, "old.json", report(lighthouseVersion="9.6.8"))
    assert "version" in only(tmp_path, report(day=2))["change"]["caveat"]


def test_a_lighthouse_ci_folder(tmp_path):
    folder = tmp_path / ".lighthouseci"
    folder.mkdir()
    for run, port in enumerate((41234, 50321)):
        result = report(f"http://localhost:{port}/", fetchTime=f"2026-03-01T08:0{run}:00Z")
        save(folder, f"lhr-{run}.json", result)
        page = f"<!doctype html><script>window.__LIGHTHOUSE_JSON__ = {json.dumps(result)};</script>"
        (folder / f"lhr-{run}.html").write_text(page)
    for name in ("manifest.json", "assertion-results.json", "links.json", "flags-1a.json"):
        save(folder, name, [])
    answer = report_reader(tmp_path)()
    assert (answer["total"], answer["problems"]) == (1, [])
    assert "noise" in answer["reports"][0]["change"]["caveat"]


@pytest.mark.parametrize(
    "url",
    [URL, "/posts/tea", "BLOG.example/posts/tea/#top", "https://old.example/%C3%A7ay", "/posts/*"],
)
def test_ways_to_name_a_page(tmp_path, url):
    save(tmp_path, "tea.json", report(requestedUrl="https://old.example/çay"))
    save(tmp_path, "home.json", report("https://blog.example/"))
    assert [row["url"] for row in report_reader(tmp_path)(url)["reports"]] == [URL]


def test_no_data_and_fresh_data(tmp_path):
    latest = report_reader(tmp_path)
    with pytest.raises(Refusal, match="no report yet"):
        latest()
    for score in (0.1, 0.2):
        save(tmp_path, "a.json", report(score=score))
        assert latest()["reports"][0]["score"] == score
    with pytest.raises(Refusal) as refusal:
        latest("https://other.example/posts/tea/")
    assert refusal.value.code == "NO_DATA" and URL in refusal.value.hint


def test_secrets_in_a_tested_url_are_hidden(tmp_path):
    url = "https://ann:MARKER@blog.example/find?q=tea&preview_token=MARKER"
    row = only(tmp_path, report(url, requestedUrl=url, runWarnings=[f"Slow ({url})."]))
    assert row["url"] == "https://blog.example/find?q=tea&preview_token={hidden}"
    assert "MARKER" not in json.dumps(row)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: '{"error": {"code": 429, "message": "MARKER"}}', "saved API error (429)"),
        (lambda: json.dumps(report(runtimeError={"code": "NO_FCP"})), "NO_FCP"),
        (lambda: json.dumps(report(fetchTime="today")), "fetchTime"),
        (lambda: json.dumps(report(lcp=None, categories={"seo": {}})), "performance category"),
        (lambda: json.dumps(report())[:-9], "not valid JSON at line 1"),
        (lambda: '{"name": "MARKER"}', "not a Lighthouse report"),
        (lambda: "", "Empty"),
        (lambda: "[" * 100_000, "nested too deeply"),
        (lambda: "[" + "{}," * 300_000, "JSON values"),
        (lambda: " " * (13 << 20), "12 MiB"),
    ],
)
def test_a_file_without_a_report_is_a_problem(tmp_path, make, reason):
    (tmp_path / "bad.json").write_text(make())
    answer = report_reader(tmp_path)()
    assert answer["reports"] == [] and reason in problems(answer)["bad.json"]
    assert "MARKER" not in json.dumps(answer)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_ways_of_saving_a_report(tmp_path, encoding, pack):
    text = json.dumps(report(URL + "çay"), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "report").write_bytes(pack(f"\r\n{text}".encode(encoding)))
    assert report_reader(tmp_path)()["reports"][0]["url"] == URL + "çay"


def test_many_pages_are_cut_but_the_worst_fall_shows(tmp_path):
    for page in range(90):
        runs = [report(f"{URL}{page}"), report(f"{URL}{page}", 2, 0.5 if page == 77 else 0.9)]
        save(tmp_path, f"{page}.json", runs)
    latest = report_reader(tmp_path)
    answer = latest()
    assert (answer["total"], answer["reports"][0]["url"]) == (90, f"{URL}77")
    assert "give `url`" in answer["notes"][0]
    assert latest(answer["omitted"][-1]["url"])["total"] == 1


def test_the_example_tells_which_page_got_slower_and_why():
    answer, log = report_reader(EXAMPLES / "pagespeed")(), log_reader(EXAMPLES / "logs")()
    slower = answer["reports"][0]
    assert slower["change"]["score"] < 0 and answer["problems"] == log["problems"] == []
    assert slower["opportunities"][0]["resource"].endswith(log["slowest"][0]["path"])
