import gzip
import os

import pytest

from fumehood_common.refusal import Refusal
from fumehood_guest.metrics import files, log_file, tally
from guest.metrics.metrics_support import append, line, lines, log_reader, paths, problems


def test_no_file_is_no_data_until_one_appears(tmp_path):
    summary = log_reader(tmp_path, places=["logs", "logs/access.log"])
    with pytest.raises(Refusal) as refusal:
        summary()
    assert refusal.value.code == "NO_DATA" and "logs" in refusal.value.hint
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/access.log").write_text(line())
    assert summary()["requests"] == 1


def test_rotated_gzipped_and_copied_logs_count_once(tmp_path):
    (tmp_path / "access.log").write_text(lines(100))
    (tmp_path / "backup.log").write_text(lines(1))
    (tmp_path / "access.log.1").write_text(lines(2000, 100))
    packed = gzip.compress(lines(2000, 100).encode())
    (tmp_path / "access.log.1.gz").write_bytes(packed)
    (tmp_path / "half-packed.gz").write_bytes(packed[:5000])
    (tmp_path / "access.log.2.gz").write_bytes(gzip.compress(lines(7, 5000).encode()))
    summary = log_reader(tmp_path)()
    assert (summary["requests"], summary["files"], summary["copies"]) == (2107, 3, 3)
    assert summary["problems"] == []


def test_logs_that_only_begin_alike_both_count(tmp_path):
    (tmp_path / "a.log").write_text(lines(100) + line("/a"))
    (tmp_path / "b.log").write_text(lines(100) + line("/b"))
    assert log_reader(tmp_path)()["requests"] == 202


def test_an_append_reads_only_the_new_lines(tmp_path, monkeypatch):
    counted, add = [], tally.Tally.add
    monkeypatch.setattr(tally.Tally, "add", lambda t, r: (counted.extend(r.paths), add(t, r)))
    log, summary = tmp_path / "access.log", log_reader(tmp_path)
    log.write_text(lines(50))
    assert summary()["requests"] == 50
    append(log, line("/new"))
    assert summary()["requests"] == summary()["requests"] == len(counted) == 51


def test_every_cut_of_a_half_written_line_ends_right(tmp_path):
    log, summary = tmp_path / "access.log", log_reader(tmp_path)
    text = line("/a", size=1234, tail=" rt=0.125")
    for cut in range(1, len(text)):
        append(log, text[:cut])
        assert summary()["requests"] in (cut - 1, cut)
        append(log, text[cut:])
        after = summary()
        assert (after["bytes"], after["timedRequests"]) == (1234 * cut, cut)
        assert (after["skippedLines"], after["p50Ms"]) == (0, 125)


def test_a_rewrite_that_keeps_size_and_time_is_seen(tmp_path):
    log, summary = tmp_path / "access.log", log_reader(tmp_path)
    for path in ("/a", "/b", "/c"):
        log.write_text(line(path))
        os.utime(log, (1, 1))
        assert paths(summary()["topPaths"]) == {path: 1}


def test_an_unsettled_stamp_is_not_trusted(tmp_path, monkeypatch):
    find = files.find

    def coarse(tree):
        return [e._replace(stamp=(), settled=False) for e in find(tree)[0]], {}

    monkeypatch.setattr(files, "find", coarse)
    summary = log_reader(tmp_path)
    for path in ("/a", "/b"):
        (tmp_path / "access.log").write_text(line(path))
        assert paths(summary()["topPaths"]) == {path: 1}


def test_a_log_truncated_under_a_running_server(tmp_path):
    (tmp_path / "access.log").write_bytes(b"\0" * 200_000 + lines(2).encode())
    summary = log_reader(tmp_path)()
    assert (summary["requests"], summary["problems"]) == (2, [])


def test_files_that_yield_nothing_are_named(tmp_path):
    (tmp_path / ".gitkeep").touch()
    (tmp_path / "empty.log").touch()
    (tmp_path / "image\x1b.png").write_bytes(bytes(range(256)))
    (tmp_path / "broken.gz").write_bytes(b"\x1f\x8b not gzip")
    (tmp_path / "good.log").write_text(line())
    os.mkfifo(tmp_path / "pipe")
    summary = log_reader(tmp_path)()
    assert set(problems(summary)) == {"empty.log", "image .png", "broken.gz"}
    assert summary["requests"] == 1


def test_a_cut_gzip_file_gives_what_it_has(tmp_path):
    (tmp_path / "access.log.gz").write_bytes(gzip.compress(lines(50).encode())[:-8])
    summary = log_reader(tmp_path)()
    assert summary["requests"] == 50 and "cut short" in problems(summary)["access.log.gz"]


def test_a_gzip_bomb_is_stopped(tmp_path, monkeypatch):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(line(agent="a" * 5000).encode() * 1000))
    assert log_reader(tmp_path)()["requests"] == 1000
    monkeypatch.setattr(files, "HARMLESS_BYTES", 1 << 20)
    summary = log_reader(tmp_path)()
    assert summary["requests"] < 1000 and "200 times" in problems(summary)["bomb.gz"]


@pytest.mark.parametrize(
    ("length", "requests", "problem"),
    [
        (60_000, 3, ""),
        (300_000, 2, "65536 characters"),
        (log_file.MAX_BARREN_BYTES * 2, 1, "8 MiB"),
    ],
)
def test_long_and_endless_lines(tmp_path, length, requests, problem):
    (tmp_path / "access.log").write_text(line() + line(agent="a" * length) + line())
    summary = log_reader(tmp_path)()
    assert summary["requests"] == requests
    assert problem in problems(summary)["access.log"] if problem else not summary["problems"]


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    for number in range(30):
        (tmp_path / f"{number}.log").touch()
    assert "10 more problems" in " ".join(log_reader(tmp_path)()["notes"])
    monkeypatch.setattr(files, "MAX_FILES", 29)
    with pytest.raises(Refusal, match="limit is 29"):
        log_reader(tmp_path)()
