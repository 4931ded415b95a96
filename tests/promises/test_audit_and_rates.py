"""Every call is limited and recorded."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.core.policy.values import Rate
from fumehood.core.project import Project
from fumehood.core.state.audit import REFUSALS_PER_HOUR, AuditLog, new_record
from fumehood.core.state.buckets import take_token
from fumehood.core.state.database import open_database
from harness import BLOG_POLICY, post

FILES = {"content/posts/en/a.md": post()}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with closing(open_database(Project.of(tmp_path_factory.mktemp("p") / "policy.toml"))) as opened:
        yield opened


def test_a_record_has_the_call_and_large_content_as_size_and_hash(make_site):
    site = make_site(BLOG_POLICY, FILES)
    content = post(body="word " * 1000)
    site.save("long", content)
    site.call("read_file", path="content/posts/en/long.md")
    site.call("read_file", path="content/posts/.env")
    site.call("no_such_tool", x=1)
    save, read, denied, unknown = site.audit()
    digest = {"size": len(content), "sha256": hashlib.sha256(content.encode()).hexdigest()}
    assert save["arguments"] == {"slug": "long", "content": digest, "locale": "en"}
    assert (save["kind"], save["outcome"], save["result"]["revision"]) == ("write", "ok", 1)
    assert (read["kind"], read["result"]["content"]) == ("read", digest)
    assert (read["rule"], denied["rule"]) == ("files.read: content/posts", "built-in deny: .env*")
    assert (unknown["tool"], unknown["outcome"], unknown["caller"]) == (
        "no_such_tool",
        "UNKNOWN_TOOL",
        "local",
    )
    assert read["policy"] == hashlib.sha256(site.project.policy_file.read_bytes()).hexdigest()
    assert read["time"].endswith("Z")
    assert read["durationMs"] > 0
    assert site.project.directory.stat().st_mode & 0o077 == 0


def test_a_bucket_is_shared_exact_and_kept_across_restarts_and_approvals(make_site):
    limits = '[limits]\nget_post_list = "20/hour"\ndefault = "2/hour"\n'
    site = make_site(BLOG_POLICY + limits, FILES)
    with ThreadPoolExecutor(8) as threads:
        errors = list(threads.map(lambda _: site.error("get_post_list"), range(47)))
    assert (errors.count(None), errors.count("RATE_LIMITED")) == (20, 27)
    assert site.send({"type": "resource", "uri": "content://posts/list"})["error"] == "RATE_LIMITED"
    assert [site.error(name) for name in "abc"] == ["UNKNOWN_TOOL", "UNKNOWN_TOOL", "RATE_LIMITED"]

    site.broker.kill()
    site.set_policy(BLOG_POLICY.replace("private/", "other/") + limits)
    assert site.error("get_post_list") == "RATE_LIMITED"
    assert site.error("list_files") is None
    assert len(site.audit()) == 53


def test_a_flood_of_refusals_is_counted_and_pushes_nothing_out(make_site):
    site = make_site('[limits]\ndefault = "1/hour"\n')
    for _ in range(REFUSALS_PER_HOUR + 200):
        site.call("flood", padding="x" * 5000)
    site.close()
    records = site.audit()
    singles, counts = records[:REFUSALS_PER_HOUR], records[REFUSALS_PER_HOUR:]
    assert [record["outcome"] for record in singles] == ["UNKNOWN_TOOL"] + ["RATE_LIMITED"] * 999
    assert len(counts) <= 2
    assert sum(record["result"]["count"] for record in counts) == 200
    assert site.project.database.stat().st_size < 2**20


@pytest.mark.parametrize(
    ("tampering", "broken"),
    [
        ("SELECT 1", None),
        ("UPDATE audit SET record = replace(record, 'call-3', 'call-x')", 3),
        ("DELETE FROM audit WHERE id = 1", 1),
        ("DELETE FROM audit WHERE id = 3", 3),
        ("DELETE FROM audit WHERE id = 5", 5),
        ("DELETE FROM audit", 1),
        (
            "UPDATE audit SET id = id - 5 WHERE id IN (2, 3); UPDATE audit SET id = abs(id)",
            2,
        ),
    ],
)
def test_verify_finds_an_edited_removed_or_reordered_record(make_site, tampering, broken):
    site = make_site("")
    with closing(open_database(site.project)) as database:
        for number in range(1, 6):
            AuditLog(database).append(new_record("local", f"call-{number}", "read", {}, None))
        database.executescript(tampering)
    verified = site.cli("audit", "verify", "--json")
    assert verified.exit_code == bool(broken)
    assert json.loads(verified.stdout)["records"] == (broken - 1 if broken else 5)


@given(st.integers(1, 20), st.lists(st.floats(0, 30), max_size=60))
def test_no_span_of_time_admits_more_than_the_burst_and_its_refill(database, calls, pauses):
    database.execute("DELETE FROM buckets")
    now, admitted = 0.0, []
    for pause in pauses:
        now += pause
        if wait := take_token(database, "caller", "tool", Rate(calls, 60), now):
            assert wait <= 60 / calls + 1e-6
            now += wait + 1e-6
            assert not take_token(database, "caller", "tool", Rate(calls, 60), now)
        admitted.append(now)
    for first, start in enumerate(admitted):
        for count, end in enumerate(admitted[first:], 1):
            assert count <= calls + (end - start) * calls / 60 + 1e-6


def test_a_clock_that_was_set_back_neither_refills_nor_stops_a_bucket(database):
    times = (1000, 10, 71)
    assert [bool(take_token(database, "c", "t", Rate(1, 60), now)) for now in times] == [
        False,
        True,
        False,
    ]
