import itertools
import json
import random
import typing

import pytest
import tomlkit
from pydantic import create_model

from fumehood.contract.operations import OPERATIONS
from fumehood.core.policy import compare
from fumehood.core.policy.decide import decide, rate_of
from fumehood.core.policy.model import Policy, Section
from fumehood.core.policy.parse import InvalidPolicy
from fumehood.core.policy.routes import names_of, routes
from fumehood.owner.policy_review.diff import diff
from fumehood.owner.policy_review.versions import Version

BASE = """
[files]
read = ["content", "data"]
deny = ["private/", "*.bak", "/content/old/*.md"]
[posts]
draft_flag = { draft = true }
locales = { en = "content/en/{slug}.md", tr = "content/tr/{slug}.md" }
[metrics]
pagespeed = ["reports"]
access_logs = ["data/logs"]
[builds.a]
image = "fumehood-hugo"
command = ["hugo"]
inputs = ["content", "app"]
output = "out"
env = { MODE = "preview" }
prepare = { command = ["npm", "ci"], inputs = ["package.json"], keep = ["app/modules"] }
[limits]
save_blog_draft = "5/minute"
[expect]
deny = [".git"]
"""
DENY = ["private/", "*.bak", "/content/old/*.md"]
# A key and its new value; None removes it.
EDITS = {
    "wider": [
        ("root", "content"),
        ("files.read", ["content", "data", "nothing-yet"]),
        ("files.read", ["."]),
        ("files.read", ["content", "data", "app"]),
        ("files.read", ["content", "data", "content-private"]),
        ("files.read", ["content", "data/link"]),
        ("files.read", ["content", "data", "data/old.orig"]),
        ("files.not_secret", ["data/ca.pem"]),
        ("expect", None),
        ("acknowledged", {"secret-name:data/a.json": "A test's."}),
        ("files.deny", DENY[1:]),
        ("files.deny", ["/private", *DENY[1:]]),
        ("files.deny", ["private/", "a*.bak", DENY[2]]),
        ("posts.accept", "automatic"),
        ("posts.draft_flag", {"draft": False}),
        ("posts.draft_flag", None),
        ("posts.locales.de", "content/de/{slug}.md"),
        ("posts.locales.en", "content/en/{slug}.mdx"),
        ("metrics", None),
        ("metrics.access_logs", ["data/logs/nginx"]),
        ("metrics.pagespeed", ["reports", "../elsewhere"]),
        ("metrics.pagespeed", ["reports/.hidden.json"]),
        ("metrics.log_format", "$request_uri"),
        ("review.webhook", True),
        ("builds.b", {"image": "fumehood-hugo", "command": ["hugo"]}),
        ("builds.a.image", "hugo:latest"),
        ("builds.a.command", ["hugo", "--quiet"]),
        ("builds.a.inputs", ["content", "app", "data"]),
        ("builds.a.output", "."),
        ("builds.a.timeout", "121s"),
        ("builds.a.memory", "2GiB"),
        ("builds.a.disk", "1GiB"),
        ("builds.a.processes", 513),
        ("builds.a.cpus", 4),
        ("builds.a.env.MODE", "production"),
        ("builds.a.env", None),
        ("builds.a.clear_draft_flag", True),
        ("builds.a.stand_ins", {"fonts.json": ""}),
        ("builds.a.prepare", None),
        ("builds.a.prepare.command", ["npm", "install"]),
        ("builds.a.prepare.inputs", ["package.json", "content"]),
        ("builds.a.prepare.inputs", []),
        ("builds.a.prepare.keep", ["modules"]),
        ("builds.a.prepare.env", {"A": "b"}),
        ("builds.a.prepare.timeout", "1h"),
        ("limits.save_blog_draft", "6/minute"),
        ("limits.save_blog_draft", "60/hour"),
        ("limits.save_blog_draft", "1/second"),
        ("limits", None),
        ("limits.default", "11/minute"),
        ("previews.keep", 51),
        ("previews.size", "3GiB"),
        ("sandbox.runtime", "runsc"),
        ("sandbox.idle", "1h"),
    ],
    "narrower": [
        ("files.read", ["content"]),
        ("files.read", ["content/en", "content/tr", "data"]),
        ("files.deny", [*DENY, "*.txt"]),
        ("files.deny", [*DENY[:2], "old"]),
        ("posts", None),
        ("posts.locales.tr", None),
        ("metrics.pagespeed", None),
        ("metrics.pagespeed", ["reports/home"]),
        ("builds", None),
        ("builds.a.inputs", ["content"]),
        ("builds.a.output", None),
        ("builds.a.timeout", "1m"),
        ("builds.a.memory", "1GB"),
        ("limits.save_blog_draft", "5/hour"),
        ("limits.default", "10/minute"),
        ("previews.keep", 5),
    ],
    "same": [
        ("version", 1),
        ("root", "./content/.."),
        ("files.read", ["data/", "./content", "content/en"]),
        ("files.read", ["content", "data", ".env"]),
        ("files.deny", ["content/old/*.md", "*.BAK", "**/private"]),
        ("files.deny", [*DENY, ".env"]),
        ("posts.accept", "Owner"),
        ("metrics.pagespeed", ["./reports/"]),
        ("builds.a.output", {"/": ["out"]}),
        ("builds.a.timeout", "120s"),
        ("builds.a.memory", "1024MiB"),
        ("limits.read_file", "120/min"),
        ("expect.deny", [".git", "notes"]),
    ],
}


def edited(text, key, value):
    document = table = tomlkit.loads(text).unwrap()
    *above, name = key.split(".")
    for part in above:
        table = table.setdefault(part, {})
    table[name] = value
    if value is None:
        del table[name]
    return tomlkit.dumps(document)


def is_wider(old, new):
    return any(change.effect == "wider" for change in compare.changes(old, new))


@pytest.mark.parametrize(
    ("verdict", "key", "value"), [(name, *edit) for name, edits in EDITS.items() for edit in edits]
)
def test_an_edit_is_classed(site, load, verdict, key, value):
    site.write("content/a.md", "")
    site.write("data/a.json", "")
    (site.root / "data/link").symlink_to("../notes")
    old, new = load(BASE), load(edited(BASE, key, value))
    assert diff(Version(old), Version(new)).verdict == verdict
    assert is_wider(old, new) == (verdict == "wider")
    assert is_wider(new, old) or verdict != "narrower"


def keys_of(section, above=()):
    for name, field in section.model_fields.items():
        yield ".".join((*above, name))
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                is_named = typing.get_origin(field.annotation) is dict
                yield from keys_of(kind, (*above, name, *["*"] * is_named))


def test_every_key_has_a_rule():
    assert set(keys_of(Policy)) == set(compare.RULES)


@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 1), (1, None), (None, 1)])
def test_a_key_without_a_rule_is_wider_on_any_change(load, before, after):
    later = create_model("Later", __base__=Policy, novelty=(int | None, None))
    old, new = load(""), load("")
    old.policy = new.policy = later(novelty=before)
    assert not is_wider(old, new)
    new.policy = later(novelty=after)
    assert is_wider(old, new)


NAMES = ["a", "b", "B", "x.md", "link", ".env", "x~", "policy.toml"]
PATHS = ["/".join(names) for depth in (1, 2, 3) for names in itertools.product(NAMES, repeat=depth)]
PLACES = [".", "a", "b", "B", "a/a", "a/b", "a/link", "link", "link/a", "b/a", "a/.env", "b/x.md"]
PLACES += ["a/x~", "b/a/B"]
PATTERNS = "a a/ /a b B/ a/b **/b a/** a/* a/*/ *.md *.MD /*.md a/*.md **/a/b ? [a] link/a"
RATES = ["1/second", "5/minute", "10/minute", "60/hour", "200/minute"]
CHOICES = {
    "files.read": lambda c: c.sample(PLACES, c.randint(0, 3)),
    "files.deny": lambda c: c.sample(PATTERNS.split(), c.randint(0, 2)),
    "files.not_secret": lambda c: c.sample(PLACES, c.randint(0, 1)),
    "metrics.access_logs": lambda c: c.sample(PLACES[1:], c.randint(0, 1)),
    "builds.one.inputs": lambda c: c.sample(PLACES, c.randint(0, 2)),
    "builds.one.prepare": lambda c: c.choice(
        [None, {"command": ["x"], "keep": [c.choice(PLACES)]}]
    ),
    "posts": lambda c: c.choice([None, {"locales": {c.choice(["en", "tr"]): "a/a/{slug}.md"}}]),
    "limits.default": lambda c: c.choice([None, *RATES]),
    "limits.read_file": lambda c: c.choice([None, *RATES]),
}
REQUESTS = [
    *(("list_files", {"path": path}) for path in PLACES),
    *(("save_blog_draft", {"slug": "x", "content": "x", "locale": n}) for n in ("en", "tr")),
    ("trigger_build_preview", {"build": "one"}),
    ("get_log_summary", {}),
]


def all_that_is_allowed(grants):
    allowed = {
        (key, path)
        for key, view in grants.views.items()
        for path in PATHS
        if view.rules.judge(path).allowed
    }
    logs = grants.metrics["access_logs"]
    for real in (f"{grants.root}/{path}" for path in PATHS[:72]):
        allowed |= {(route.key, real) for route in routes(grants, real) if route.allowed}
        allowed |= {
            ("logs", real) for name in names_of(logs, real) if logs.rules.judge(name).allowed
        }
    for tool, arguments in REQUESTS:
        if not decide(grants, OPERATIONS[tool], OPERATIONS[tool].validate(arguments)).refusal:
            allowed.add((tool, json.dumps(arguments)))
    rate = rate_of(grants.policy, OPERATIONS["read_file"])
    for seconds, calls in itertools.product((0, 60, 36000), (2, 8, 50, 150, 1000, 10_000, 50_000)):
        if calls <= rate.calls * (1 + seconds / rate.seconds):
            allowed.add(("rate", seconds, calls))
    return allowed


def test_what_is_not_wider_allows_nothing_new(site, load):
    site.write("b/a/x.md", "")
    site.write("a/x.md", "")
    site.write(".gitignore", "B\n/a/b/\n/b/a/**\n")
    (site.root / "link").symlink_to("b")
    (site.root / "a/link").symlink_to("../b/a")
    chance, proved, caught = random.Random(6), 0, 0
    text = '[files]\nread = ["a"]\n[builds.one]\nimage = "x"\ncommand = ["x"]'
    old = load(text)
    before = all_that_is_allowed(old)
    for _ in range(400):
        key = chance.choice(list(CHOICES))
        candidate = edited(text, key, CHOICES[key](chance))
        try:
            new = load(candidate)
        except InvalidPolicy:
            continue
        after = all_that_is_allowed(new)
        for one, other, gained in ((old, new, after - before), (new, old, before - after)):
            assert is_wider(one, other) or not gained, (one.source, other.source, gained)
            proved += before != after and not is_wider(one, other)
            caught += bool(gained)
        text, old, before = candidate, new, after
    assert proved > 50 and caught > 50
