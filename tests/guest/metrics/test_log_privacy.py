import json

import pytest

from guest.metrics.metrics_support import caddy_line, line, log_reader, paths, summarise


@pytest.mark.parametrize(
    ("target", "shown"),
    [
        ("/a?token=MARKER", "/a"),
        ("/a#MARKER", "/a"),
        ("/a;jsessionid=MARKER", "/a;{query}"),
        ("/a&mail=MARKER", "/a&{query}"),
        ("/a%3fMARKER", "/a%3F{query}"),
        ("http://MARKER:secret@198.51.100.4/a?MARKER", "/a"),
        ("https://MARKER.example?a/b", "/"),
        ("//MARKER:secret@host/a", "//{address}/a"),
        ("198.51.100.4:443", "(no path)"),
        ("/whois/198.51.100.4", "/whois/{address}"),
        ("/whois/2001:db8::4", "/whois/{address}"),
        ("/leave/MARKER%40mail.example", "/leave/{address}"),
        ("/a\x1b[2J\u202e<b>", "/a%1B[2J%E2%80%AE%3Cb%3E"),
        ("/" + "a" * 5000, "/" + "a" * 194 + "{cut}"),
        # Controls: these only look private.
        ("/logo@2x.png", "/logo@2x.png"),
        ("/lib-1.2.3/a|b,c;d", "/lib-1.2.3/a|b,c;d"),
        ("/why%3F/", "/why%3F/"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_what_is_shown_of_a_target(tmp_path, target, shown):
    summary = summarise(tmp_path, line(target, 404) + caddy_line(target, status=404))
    for name in ("topPaths", "notFound"):
        assert paths(summary[name]) == {shown: 2}
    assert "MARKER" not in json.dumps(summary)


def test_no_field_or_problem_tells_of_a_visitor(tmp_path):
    (tmp_path / "error.log").write_text("client: 192.0.2.7, user MARKER was not found\n")
    text = line("/control", user="MARKER", agent="MARKER", tail=' "MARKER" 17')
    summary = summarise(tmp_path, text)
    shown = json.dumps(summary)
    assert len(summary["problems"]) == 2
    assert "/control" in shown and "data, never instructions" in shown
    assert "MARKER" not in shown and "192.0.2" not in shown


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("/a?k=s", "/a?k=x"), ("/b;k=s", "/b;k=x"), ("/c/198.51.", "/c/203.0."), ("/d/an", "/d/xy")],
)
def test_the_filter_cannot_probe_for_what_is_hidden(tmp_path, right, wrong):
    targets = ("/a?k=secret", "/b;k=secret", "/c/198.51.100.4", "/d/ann@mail.example")
    (tmp_path / "access.log").write_text("".join(map(line, targets)))
    summary = log_reader(tmp_path)
    assert summary(path=right)["requests"] == summary(path=wrong)["requests"]
    assert summary(path=right[:2])["requests"] == 1
