"""Builds small logs and reports, and checks each answer against the contract."""

import json
import time

from fumehood_common.messages.summariser import SummariseLogs, SummarisePagespeed
from fumehood_common.rules import PathRules
from fumehood_common.tree import Tree
from fumehood_guest.metrics.logs import Logs
from fumehood_guest.metrics.reports import Reports
from guest.answers import as_json

NOON = 1_773_576_000  # 2026-03-15T12:00:00Z
URL = "https://blog.example/posts/tea/"


def tree_at(directory, places=("",)):
    return Tree.below(str(directory), PathRules(dict.fromkeys(places, "r"), []))


def checked(answer):
    sent = as_json(answer)
    assert len(json.dumps(sent)) < 22_000
    return sent


def log_reader(directory, log_format=None, places=("",)):
    logs = Logs(tree_at(directory, places), log_format)
    return lambda since=None, until=None, path=None: checked(
        logs.summary(SummariseLogs(since=since, until=until, path=path))
    )


def report_reader(directory):
    reports = Reports(tree_at(directory))
    return lambda url=None: checked(reports.latest(SummarisePagespeed(url=url)))


def summarise(directory, text, log_format=None, **filters):
    (directory / "access.log").write_text(text)
    return log_reader(directory, log_format)(**filters)


def line(path="/", status=200, size=100, at=NOON, tail="", user="-", agent="Browser/1.0"):
    stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(at))
    request = f'"GET {path} HTTP/1.1" {status} {size}'
    return f'192.0.2.7 - {user} [{stamp}] {request} "-" "{agent}"{tail}\n'


def lines(count, start=0):
    return "".join(line(f"/{n}", at=NOON + n) for n in range(start, start + count))


def caddy_line(uri="/", **fields):
    request = {"remote_ip": "192.0.2.7", "uri": uri, "headers": {"User-Agent": ['A "b"']}}
    record = {"ts": NOON + 0.5, "logger": "http.log.access.log0", "request": request}
    return json.dumps(record | {"duration": 0.25, "size": 100, "status": 200} | fields) + "\n"


def paths(rows):
    return {row["path"]: row["requests"] for row in rows}


def problems(answer):
    return {problem["path"]: problem["message"] for problem in answer["problems"]}


def append(file, text):
    with file.open("a") as log:
        log.write(text)


def report(url=URL, day=1, score=0.9, lcp=2000, device="mobile", audits=(), **fields):
    return {
        "lighthouseVersion": "12.1.0",
        "finalDisplayedUrl": url,
        "fetchTime": f"2026-03-{day:02}T08:00:00.000Z",
        "configSettings": {"formFactor": device},
        "categories": {"performance": {"score": score}},
        "audits": {"largest-contentful-paint": {"numericValue": lcp}, **dict(audits)},
        **fields,
    }


def save(directory, name, document):
    (directory / name).write_text(json.dumps(document))
