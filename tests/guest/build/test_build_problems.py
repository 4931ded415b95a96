import json
import tomllib
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fumehood
from fumehood_guest.build.problems import clean_log, find_problems, wants_network

GENERATORS = [
    tomllib.loads(file.read_text("utf-8"))["problems"]
    for file in sorted(Path(fumehood.__file__).parent.glob("core/generators/*.toml"))
]
PATTERNS = [table for tables in GENERATORS for table in tables]
LOGS = tomllib.loads(Path(__file__).with_name("build_logs.toml").read_text("utf-8"))
OTHER_FILES = {"layouts/_default/single.html": "", "content/first.md": "", "README.md": ""}
quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def problems_in(log, site=OTHER_FILES, failed=True, patterns=PATTERNS):
    return find_problems(log, patterns, set(site), failed, site.__getitem__)


def places(problems):
    return [(problem["path"], problem["line"]) for problem in problems]


@pytest.mark.parametrize("case", LOGS.values(), ids=LOGS)
def test_real_log_gives_one_problem_at_the_fault(case):
    site = OTHER_FILES | {case["path"]: case["source"]}
    problems = problems_in(case["log"], site, case["failed"])
    assert places(problems) == [(case["path"], case.get("line"))]
    assert case["says"] in problems[0]["message"]
    # No generator's patterns may depend on coming before another's.
    reordered = [table for tables in reversed(GENERATORS) for table in tables]
    assert problems_in(case["log"], site, case["failed"], reordered) == problems


def test_error_is_found_in_the_middle_of_a_long_coloured_log():
    noise = b"".join(b"\x1b[32m  wrote ./page-%d: ok\x1b[0m\n" % n for n in range(20_000))
    error = b'\x1b[31mERROR\x1b[0m Param "x" not found: "/tmp/site/content/first.md:8:1"\n'
    assert places(problems_in(clean_log(noise + error + noise))) == [("content/first.md", 8)]


def test_errors_come_before_a_flood_of_warnings():
    log = "".join(f"WARN  number {n}\n" for n in range(2000)) + 'ERROR the "real" one\n'
    messages = [problem["message"] for problem in problems_in(log)]
    assert messages == ['the "real" one', *(f"number {n}" for n in range(19))]


def test_long_message_keeps_its_cause():
    (problem,) = problems_in(f'ERROR "render" failed: {"in a partial: " * 90}no such field\n')
    assert len(problem["message"]) <= 500
    assert problem["message"].endswith("no such field")


@pytest.mark.parametrize(
    ("site", "path"),
    [
        (["docs/index.md", "docs/a/index.md", "index.md"], "docs/index.md"),
        (["manual/index.md", "manual/reindex.md"], "manual/index.md"),
        (["manual/index.md", "manual/a/index.md"], None),
    ],
)
def test_partial_path_is_resolved_only_if_it_is_unambiguous(site, path):
    log = "WARNING -  Doc file 'index.md' contains a link 'x.md', but the target is not found.\n"
    assert places(problems_in(log, dict.fromkeys(site, ""))) == [(path, None)]


def test_quoted_text_that_occurs_twice_gives_no_line():
    case = LOGS["Eleventy 3.1: filter"]
    site = {case["path"]: case["source"].replace("Broken", "On nosuch")}
    assert places(problems_in(case["log"], site)) == [(case["path"], None)]


TRACEBACK = """\
Traceback (most recent call last):
  File "make.py", line 3, in <module>
    load()
  File "tools/load.py", line 7, in load
    json.loads("")
  File "/usr/lib/python3.11/json/decoder.py", line 355, in raw_decode
    raise JSONDecodeError("Expecting value", s, err.value) from None
json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)
"""


@pytest.mark.parametrize(
    ("log", "place", "message"),
    [
        (TRACEBACK, ("tools/load.py", 7), TRACEBACK.splitlines()[-1]),
        ("make.py:4:1: F401 unused import\n", ("make.py", 4), "F401 unused import"),
        ("FAILED make.py::test_a - no\n", ("make.py", None), "FAILED make.py::test_a - no"),
        ("copied error.html\nnpm error no script\n", (None, None), "npm error no script"),
    ],
)
def test_general_forms_count_only_after_a_failure(log, place, message):
    site = dict.fromkeys(["make.py", "tools/load.py", "vendor/decoder.py"], "")
    (problem,) = problems_in(log, site)
    assert (places([problem]), problem["message"]) == ([place], message)
    assert problems_in(log, site, failed=False) == []


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        (b"\x1b[1;31mred\x1b[0m\x1b[?25l\x1b(B\n", "red\n"),
        (b"\x1b]8;;http://a/\x1b\\link\x1b]8;;\x07\n", "link\n"),
        (b"\x1b]0;never closed\nnext\n", "\nnext\n"),
        (b"1%\r50%\rdone\r\nnext\r\n", "done\nnext\n"),
        (b"a\x00\x07\x08\tb\xc2\x9b\xe2\x80\xae", "a\tb"),
        (b"\xff\xc3\xa7ay", "\ufffdçay"),
        (b"/tmp/site/a file:///tmp/site/b /var/tmp/site/c", "a b /var/tmp/site/c"),
        (b"padded      \n", "padded\n"),
    ],
)
def test_clean_log(raw, clean):
    assert clean_log(raw) == clean


def test_clean_log_loses_nothing_between_chunks():
    assert clean_log(b"\x1b[1mline\x1b[0m\r\n" * 50_000) == "line\n" * 50_000
    assert clean_log(b"x" * 600_000) == "x" * 600_000


@quick
@given(st.lists(st.binary(max_size=4) | st.sampled_from([b"\x1b", b"[", b"]", b"\r", b"\xc2"])))
def test_clean_log_leaves_no_control_characters(pieces):
    text = clean_log(b"".join(pieces))
    assert {c for c in text if unicodedata.category(c) in ("Cc", "Cs")} <= {"\n", "\t"}


@quick
@given(st.lists(st.sampled_from(list(LOGS.values())), min_size=1), st.data())
def test_cut_and_mixed_logs_give_well_formed_problems(cases, data):
    site = {case["path"]: case["source"] for case in cases[::2]}
    log = "".join(case["log"][: data.draw(st.integers(0, 600))] for case in cases)
    problems = problems_in(log, site)
    assert len({tuple(problem.values()) for problem in problems}) == len(problems) <= 20
    for problem in problems:
        assert 0 < len(problem["message"]) <= 500
        assert problem["path"] in {*site, None}
        assert problem["line"] is None or (problem["path"] and problem["line"] > 0)


@pytest.mark.parametrize("filler", [" ", "a", '"', " in ", "/", "\n", "\r", "\x1b]", "a.md:1 "])
@pytest.mark.timeout(60)
def test_no_pattern_backtracks_on_a_stretched_log(filler):
    stretch = filler * (10_000 // len(filler))
    for name, case in LOGS.items():
        log = case["log"]
        for cut in (len(log) // 4, len(log) // 2, len(log) - 2):
            problems = problems_in(clean_log((log[:cut] + stretch + log[cut:]).encode()))
            assert len(json.dumps(problems)) < 15_000, name


@pytest.mark.parametrize(
    "log",
    [
        'Get "http://fonts.invalid/a": dial tcp: lookup fonts.invalid: no such host',
        "Failed to fetch `Inter` from Google Fonts.",
        "Error: getaddrinfo EAI_AGAIN img.invalid",
        "<urlopen error [Errno -3] Temporary failure in name resolution>",
        "Failed to open TCP connection to gems.invalid:443",
        "curl: (6) Could not resolve host: img.invalid",
        "wget: unable to resolve host address ‘img.invalid’",
    ],
)
def test_network_failure_is_recognised(log):
    assert wants_network(log)


def test_other_failures_are_not_taken_for_the_network():
    assert not [name for name, case in LOGS.items() if wants_network(case["log"])]
