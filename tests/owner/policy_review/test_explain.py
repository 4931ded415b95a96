import json
import os
import random
import re

from harness import NO_LIMITS, shell_build

DIRECTORIES = ["posts", "posts/en", "posts/Private", "posts/logs", "posts-x", "theme", "notes", "."]
NAMES = ["a.md", "b.BAK", ".env.local", "key.pem", "cafe\u0301.md", "c d.txt", "a.md~", "x.log"]
LINKS = {
    "posts/to-post.md": "en/a.md",
    "posts/to-note.md": "../notes/a.md",
    "posts/to-theme": "../theme",
    "posts/to-private.md": "Private/a.md",
    "notes/to-post.md": "../posts/a.md",
    "media": "vault/open",
}
POLICY = """
[files]
read = ["posts", "media"]
deny = ["private/", "*.bak", "/vault/open/c*"]
[metrics]
access_logs = ["posts/logs"]
"""


def test_explain_agrees_with_real_reads_and_builds(make_site):
    chance = random.Random(6)
    paths = [
        os.path.normpath(f"{directory}/{name}")
        for directory in (*DIRECTORIES, "vault/open", "vault")
        for name in ("a.md", *chance.sample(NAMES[1:], 5))
    ]
    build = shell_build("a", "grep -Rh mark- .", inputs=["theme", "posts/en", "a.md"])
    site = make_site(files={p: f"mark-{n}-\n" for n, p in enumerate(paths)})
    for link, target in LINKS.items():
        (site.root / link).symlink_to(target)
    site.write(".gitignore", "*.log\n")
    site.write("posts/en/.gitignore", "!x.log\n*.txt\n")
    site.set_policy(POLICY + build + NO_LIMITS)
    os.link(site.root / "posts/a.md", site.root / "notes/hard.md")
    os.link(site.root / "posts/en/a.md", site.root / "posts/twin.md")

    def marks(result):
        return set(re.findall(r"mark-\d+-", json.dumps(result)))

    read, pending = set(), [""]
    while pending:
        for entry in site.ok("list_files", path=pending.pop())["entries"]:
            if entry["type"] == "directory":
                pending.append(entry["path"])
            else:
                paths.append(entry["path"])
    paths.remove("posts/en/.gitignore")
    paths = sorted({*paths, *(link for link in LINKS if link.endswith(".md")), "notes/hard.md"})
    for path in paths:
        read |= marks(site.call("read_file", path=path))
    built = marks(site.ok("get_build_result", id=site.build()["id"], logOffset=0))
    assert read - built and built - read

    for path in paths:
        mark = (site.root / path).read_text().strip()
        result = site.cli("policy", "explain", path, "--json")
        by = {route["route"] for route in json.loads(result.stdout)["routes"] if route["allowed"]}
        assert ("files.read" in by, "builds.a.inputs" in by) == (mark in read, mark in built), path
        assert result.exit_code == (mark not in read | built), path


def test_explain_names_the_rule_and_its_line(site):
    step = '[builds.a.prepare]\ncommand = ["x"]\ninputs = ["lock"]\nkeep = ["kept"]'
    site.set_policy(POLICY + shell_build("a", "true") + step, approve=False)
    for path, exit_code, row in (
        ("/posts/new.md", 0, r"files.read: posts +3"),
        (site.root / "posts/new.md", 0, r"files.read: posts +3"),
        ("posts/private/a.md", 1, r"files.deny: private/ +4"),
        ("posts/logs/a.log", 1, r"built-in deny: \[metrics\]"),
        ("posts/../../posts/a.md", 1, "default-deny"),
        ("lock", 0, r"builds.a.prepare.inputs: lock +12"),
    ):
        result = site.cli("policy", "explain", path)
        assert result.exit_code == exit_code and re.search(row, result.stdout), result.stdout
