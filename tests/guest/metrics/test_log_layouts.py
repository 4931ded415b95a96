import pytest

from guest.metrics.metrics_support import (
    NOON,
    caddy_line,
    line,
    log_reader,
    paths,
    problems,
    summarise,
)

TIME = "15/Mar/2026:15:30:00 +0330"
COMMON = f'192.0.2.7 - - [{TIME}] "GET /a?b=c HTTP/1.1" 200 100'
NGINX = '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
APACHE = r"%h %l %u %t \"%r\" %>s %b"


def figures(summary):
    return paths(summary["topPaths"]), summary["first"], summary["bytes"], summary["p50Ms"]


def expected(ms):
    return {"/a": 1}, "2026-03-15T12:00:00Z", 100, ms


@pytest.mark.parametrize(
    ("text", "ms"),
    [
        (COMMON, None),
        (COMMON + ' "-" "A" "198.51.100.1"', None),
        (COMMON + r' "-" "A \"quoted\" \\"', None),
        ("blog.example:443 " + COMMON, None),
        ("web-1  | " + COMMON, None),
        (COMMON.replace("- -", '- ""'), None),
        (COMMON.replace("- -", "- a [01/Jan/2001:00:00:00 +0000] b"), None),
        (COMMON + ' "-" "A" urt=9.000 rt=0.250', 250),
        (COMMON + ' "-" "A" request_time="0.250"', 250),
        (COMMON + ' "-" "A" 89 0.250 [web-80] [] 192.0.2.9:80 100 0.100 200 abc', 250),
        (caddy_line("/a?b=c"), 250),
        ("caddy  | " + caddy_line("/a"), 250),
        (caddy_line("/a", ts="2026-03-15T15:00:00.5+0300", duration="1m0.5s"), 60_500),
        (caddy_line("/a", ts=NOON * 1000, duration=250_000_000), None),
    ],
)
def test_built_in_layouts(tmp_path, text, ms):
    summary = summarise(tmp_path, text + "\n")
    assert figures(summary) == expected(ms)
    assert (summary["skippedLines"], summary["problems"]) == (0, [])


@pytest.mark.parametrize(
    ("log_format", "text"),
    [
        (NGINX + " $request_time", COMMON + " 0.250"),
        (f"log_format timed escape=json '{NGINX} '\n    '$request_time';\n", COMMON + " 0.250"),
        (f"'{NGINX}' ' ${{request_time}}s'", COMMON + " 0.250s"),
        (NGINX + " $upstream_response_time $request_time", COMMON + " 0.1, 0.1 : 0.2 0.250"),
        (f'LogFormat "{APACHE} %D" timed', COMMON + " 250000"),
        (f'"{APACHE} \\\n%{{ms}}T"', COMMON + " 250"),
        ('%h %l %u %t "%r" %>s %b %T/%D', COMMON + " 0/250000"),
        ("%{%F %T %z}t %U%q %s %B %D", "2026-03-15 15:00:00 +0300 /a?b=c 200 100 250000"),
        (
            r"[$time_local]\t$uri\t$args\t$status\t$bytes_sent\t$request_time",
            f"[{TIME}]\t/a\tb=c\t200\t100\t0.250",
        ),
        (
            "$msec $scheme://$host$request_uri $status $bytes_sent $request_time",
            f"{NOON}.123 https://blog.example/a?b=c 200 100 0.250",
        ),
        (
            "$time_iso8601 $request $status $bytes_sent $request_time",
            "2026-03-15T15:00:00+03:00 GET /a HTTP/2.0 200 100 0.250",
        ),
        (
            '{"t":"$msec","ua":"$http_user_agent","u":"$uri","s":$status,"b":$bytes_sent,'
            '"d":$request_time}',
            rf'{{"t":"{NOON}.000","ua":"a \"b\"","u":"/a","s":200,"b":100,"d":0.250}}',
        ),
    ],
)
def test_the_servers_own_format(tmp_path, log_format, text):
    summary = summarise(tmp_path, text + "\n", log_format)
    assert figures(summary) == expected(250)
    assert summary["problems"] == []


@pytest.mark.parametrize("tail", [" 0.250", ' "-" "A" 250000', ' "-" "A" "a header rt=0.250 "'])
def test_an_unnamed_number_is_not_guessed(tmp_path, tail):
    summary = summarise(tmp_path, COMMON + tail + "\n")
    assert figures(summary) == expected(None)
    assert "[metrics] log_format" in problems(summary)["access.log"]


def test_built_in_layouts_work_beside_a_format(tmp_path):
    (tmp_path / "caddy.log").write_text(caddy_line())
    summary = summarise(tmp_path, line() + COMMON + " 0.100\n", NGINX + " $request_time")
    assert (summary["requests"], summary["timedRequests"]) == (3, 2)
    assert list(problems(summary)) == ["caddy.log"]


@pytest.mark.parametrize(
    ("log_format", "reason"),
    [
        ("$request $status", "no time"),
        ("%{%F %T}t %r %s", "no time with a zone"),
        ("%{%F %( %z}t %r %s", "may hold only"),
        ("$time_local $status", "no path"),
        ("%t %r", "no status"),
        ("$msec $uri$remote_addr $status", "nothing parts $uri"),
        ("log_format main '$status", "quotation"),
    ],
)
def test_an_unusable_format_is_a_problem(tmp_path, log_format, reason):
    summary = summarise(tmp_path, line(), log_format)
    assert reason in problems(summary)["[metrics] log_format"]
    assert summary["requests"] == 1


def test_a_size_that_is_not_logged_is_unknown(tmp_path):
    assert summarise(tmp_path, f"{NOON} /a 200\n", "$msec $uri $status")["bytes"] is None
    assert summarise(tmp_path, line(size="-"))["bytes"] == 0


def test_other_lines_are_counted_as_skipped(tmp_path):
    others = [
        line()[:-5] + "\n",
        line().replace("15/Mar", "31/Feb"),
        '{"level":"info","msg":"serving"}\n',
        caddy_line(logger="http.log.error"),
        '{"uri":' + "[" * 30_000 + "\n",
    ]
    summary = summarise(tmp_path, "\n  \n".join(text + line() for text in others))
    assert (summary["requests"], summary["skippedLines"]) == (5, 5)


def test_an_escaped_quote_cannot_forge_a_status(tmp_path):
    assert summarise(tmp_path, line(r"/a\" 500 9 \"", 404))["statuses"] == {"404": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_ways_of_saving_a_log(tmp_path, encoding, newline):
    text = (caddy_line("/çay") + line("/çay") + line(r"/\xc3\xa7ay")).rstrip()
    (tmp_path / "access.log").write_text(text, encoding, newline=newline)
    summary = log_reader(tmp_path)(path="/çay")
    assert (paths(summary["topPaths"]), summary["skippedLines"]) == ({"/%C3%A7ay": 3}, 0)
