"""Times `policy check`, content scan included, and `policy diff` on a site of 50,000 files."""

import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Final

FILES: Final = 50_000
ROUNDS: Final = 3
POLICY: Final = """
[files]
read = [{read}]
deny = [{deny}]

[builds.preview]
image = "fumehood-hugo"
command = ["hugo"]
inputs = ["content"]
"""
LINK: Final = "See [the notes](/posts/how-to-keep-bread-fresh-for-a-week/)."
WORDS: Final = """the a of and to in is that for with as on water heat bread slowly kitchen tea
because measure result colour acid morning simple task-list https://example.org/notes `max_size`"""


def write_site(root: Path) -> None:
    """Files of about 2 KB, a hundred to a directory."""
    chance = random.Random(1)
    bodies = [" ".join(chance.choices(WORDS.split(), k=320)) for _ in range(100)]
    for number in range(FILES):
        directory = root / "content" / ("posts" if number % 500 < 400 else "notes")
        directory /= f"topic-{number // 100}"
        if not number % 100:
            directory.mkdir(parents=True)
        text = f"---\ntitle: Note {number}\n---\n{bodies[number % 100]}\n{LINK}\n{LINK}\n"
        (directory / f"notes-on-subject-{number}.md").write_text(text)
    (root / "old.toml").write_text(POLICY.format(read='"content/posts"', deny='"*7.md"'))
    (root / "policy.toml").write_text(POLICY.format(read='"content"', deny=""))


def run() -> dict[str, float]:
    """Medians in seconds. The CPU time is the command's own, without the container's."""
    figures = {}
    with tempfile.TemporaryDirectory(prefix="fumehood-") as scratch:
        site = Path(scratch, "site")
        write_site(site)
        for name, *arguments in (("check",), ("diff", "old.toml", "policy.toml")):
            rounds = [_time(site, name, *arguments) for _ in range(ROUNDS)]
            seconds, cpu, results = zip(*rounds, strict=True)
            assert results[0]["files"] and not results[0]["leftOut"], results[0]["leftOut"]
            figures[f"{name}_seconds"] = statistics.median(seconds)
            figures[f"{name}_cpu_seconds"] = statistics.median(cpu)
    return figures


def _time(site: Path, *arguments: str) -> tuple[float, float, dict[str, Any]]:
    command = [sys.executable, "-m", "fumehood", "policy", *arguments, "--json"]
    environment = os.environ | {"FUMEHOOD_STATE_DIR": str(site.with_name("state"))}
    started, cpu = time.perf_counter(), _cpu_seconds()
    done = subprocess.run(command, cwd=site, env=environment, stdout=subprocess.PIPE)
    return time.perf_counter() - started, _cpu_seconds() - cpu, json.loads(done.stdout)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    for figure, value in run().items():
        print(f"{figure:20}{value:.2f}")
