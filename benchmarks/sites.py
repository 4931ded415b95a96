"""Sites to measure on, each with an approved policy whose rate limits are out of the way."""

import itertools
import random
import shutil
import tempfile
from contextlib import ExitStack, closing, contextmanager
from datetime import date, timedelta
from pathlib import Path

import tomlkit

from clients import FUMEHOOD, CommandLine, Http, Stdio, run

REPOSITORY = Path(__file__).parents[1]
_chance = random.Random(1)
WORDS = [
    "".join(_chance.choices("aeioulmnrstkdbp", k=_chance.randint(2, 9))) for _ in range(20_000)
]
_WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def words(count):
    return " ".join(_chance.choices(WORDS, cum_weights=_WEIGHTS, k=count))


def post_text(number):
    """About 2 KB."""
    day = date(2026, 1, 1) - timedelta(days=number % 5000)
    header = f'title: "{words(5)}"\ndate: {day}\ntags: [{WORDS[number % 20]}]'
    return f"---\n{header}\n---\n\n" + "\n\n".join(words(60) + "." for _ in range(5)) + "\n"


class Site:
    def __init__(self, root, name, clients):
        self.root, self.name, self._clients = root, name, clients
        self.policy = str(root / "policy.toml")
        self.settings = tomlkit.parse(Path(self.policy).read_text())
        self.settings["limits"] = {"default": "1000000/second"}
        self.settings["builds"]["true"] = {"image": "fumehood-hugo", "command": ["true"]}
        self.approve()

    def approve(self):
        Path(self.policy).write_text(tomlkit.dumps(self.settings))
        run(FUMEHOOD, "policy", "approve", "--yes", "--policy", self.policy)

    def stdio(self):
        return self._clients.enter_context(
            closing(Stdio(FUMEHOOD, "serve", "--policy", self.policy))
        )

    def interfaces(self):
        return {
            "Fumehood, stdio": self.stdio(),
            "Fumehood, HTTP": self._clients.enter_context(closing(Http(self.policy))),
            "fumehood call": CommandLine(self.policy),
        }

    def edit(self, path):
        with (self.root / path).open("a") as post:
            post.write(f"\n{words(8)}.\n")


@contextmanager
def site_of(source):
    """The example blog with that many posts, or a copy of the Hugo site in that directory."""
    with tempfile.TemporaryDirectory(prefix="fumehood-bench-") as scratch, ExitStack() as clients:
        root = Path(scratch, "site")
        if isinstance(source, int):
            _generate(root, source)
        else:
            shutil.copytree(source, root, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        site = Site(root, f"{source:,} posts" if isinstance(source, int) else source.name, clients)
        clients.callback(run, FUMEHOOD, "broker", "stop", "--policy", site.policy)
        yield site


def _generate(root, posts):
    shutil.copytree(REPOSITORY / "examples/blog", root, ignore=shutil.ignore_patterns("*.md"))
    for number in range(posts):
        (root / f"content/posts/en/post-{number}.md").write_text(post_text(number))
    example = tomlkit.parse((REPOSITORY / "policy.toml").read_text())
    policy = {key: example[key] for key in ("files", "posts", "builds")}
    policy["builds"]["preview"].update(memory="8GiB", disk="2GiB", timeout="10m")
    (root / "policy.toml").write_text(tomlkit.dumps(policy))
