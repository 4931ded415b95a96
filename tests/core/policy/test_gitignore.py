"""Ignore rules, with git as an independent oracle."""

import random

import pytest

from fumehood.core.policy.ignore_files import loosened, parse
from fumehood.core.policy.parse import InvalidPolicy
from fumehood.owner.policy_review.reach import survey
from fumehood_common.gitignore import GitIgnore

EVERYTHING = '[files]\nread = ["."]\n'
DIRECTORIES = ["", "a/", "B/", "a/a/", "a/b/", "B/a/", "a/b/a/"]
NAMES = ["c", "C", "c.md", "b.log", "a b", "[a]", "#a", "!a", "1", "ç", "-", "]"]
PATHS = [directory + name for directory in DIRECTORIES for name in NAMES]
PATTERNS = r"""a a/ /a b B/ c c/ /c a/b a/b/ a/c *.md *.log /*.md a/*.md * */ /* /*/ ** **/
*/c */*/c **/c **/a/c a/**/c a/** a/**/ a/* **/b/** [bc] [!a] [^a-c] [[:digit:]] [[:upper:]]
\[a\] \#a #a \!a c* *c* c**d ç ?? a//c [\!a] [a\-c] [[:punct:]] [c/b] [c-a] ***/c []] [!]] [c
c\ [[:nope:]] a\/c [+-.]"""
LINES = [*PATTERNS.split(), "a b", "c  ", r"a\ b", ""]


def within_reach(load, policy=EVERYTHING):
    return {path for path in survey(load(policy)).files.values() if ".gitignore" not in path}


def random_lines(chance):
    return [
        "!" * (chance.random() < 0.35) + line for line in chance.sample(LINES, chance.randint(0, 4))
    ]


def test_what_is_in_reach_is_what_git_does_not_ignore(site, git, load):
    for path in PATHS:
        site.write(path, "")
    chance, outcomes = random.Random(1), set()
    for _ in range(120):
        files = (".git/info/exclude", ".gitignore", "a/.gitignore", "a/b/.gitignore")
        rules = {file: "\n".join(random_lines(chance)) for file in files}
        for file, text in rules.items():
            site.write(file, text)
        listed = git("ls-files", "-z", "--others", "--exclude-standard").decode().split("\0")
        assert within_reach(load) == set(listed) & set(PATHS), rules
        outcomes.add(frozenset(listed))
    assert len(outcomes) > 60


def test_rules_that_are_not_called_loosened_ignore_no_less():
    def snapshot(lines):
        return tuple(parse(d, ".gitignore", "\n".join(lines[d]).encode()) for d in lines)

    def ignored(files):
        git = GitIgnore.of(files, ())
        return {path for path in PATHS if git.pattern_for(f"/site/{path}", False)}

    chance, proved, caught = random.Random(2), 0, 0
    for _ in range(600):
        old = {directory: random_lines(chance) for directory in ("/site", "/site/a")}
        new = {directory: [*lines] for directory, lines in old.items()}
        lines = chance.choice(list(new.values()))
        lines[chance.randint(0, 4) : chance.randint(0, 4)] = random_lines(chance)[:1]
        if chance.random() < 0.3:
            chance.shuffle(lines)
        before, after = ignored(snapshot(old)), ignored(snapshot(new))
        is_loosened = any(loosened(snapshot(old), snapshot(new)))
        assert is_loosened or after >= before, (old, new)
        proved += after > before and not is_loosened
        caught += bool(before - after)
    assert proved > 50 and caught > 50


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_an_ignore_file_counts_however_it_was_saved(site, load, encoding, ending):
    for name in ("çay.md", "b.md", "c.md"):
        site.write(name, "")
    site.write(".gitignore", f"çay.md{ending}{ending}b.md  {ending}".encode(encoding))
    assert within_reach(load) == {"c.md"}


@pytest.mark.parametrize("line", ["gen", "gen/", "/src/gen/*", "src/gen/**"])
def test_a_named_path_is_in_reach_and_its_siblings_are_not(site, load, line):
    for path in ("a.py", "gen/api/b.py", "gen/api/c.log", "gen/d.py", "gen/e.py", "gen/f/g.py"):
        site.write(f"src/{path}", "")
    site.write(".gitignore", f"*.log\n{line}\n")
    policy = '[files]\nread = ["src", "src/gen/api", "src/gen/d.py"]'
    assert within_reach(load, policy) == {"src/a.py", "src/gen/api/b.py", "src/gen/d.py"}


def test_the_rules_of_the_repository_above_the_site_and_of_a_linked_work_tree_count(
    site, git, load
):
    for name in ("a.md", "b.md", "c.md"):
        site.write(f"www/{name}", "")
    git("add", "--all")
    git("commit", "--message", "First")
    site.write(".git/info/exclude", "a.md")
    git("worktree", "add", "../linked")
    site.write("../linked/.gitignore", "/www/b.md")
    site.write("../.gitignore", "c.md")  # Above the repository, so not git's.
    assert within_reach(load, 'root = "../linked/www"\n' + EVERYTHING) == {"c.md"}


@pytest.mark.timeout(20)
def test_no_pattern_stalls_the_matcher_and_a_huge_file_is_refused(site, load):
    site.write(".gitignore", "*a" * 100 + "b\n" + "**/a*/" * 100 + "b")
    paths = ("a" * 1000, "a/" * 400 + "a", "a/" * 99 + "b")
    assert all(load(EVERYTHING).reads.rules.judge(path).allowed for path in paths)
    site.write(".gitignore", "".join(f"{n}\n" for n in range(60_000)))
    with pytest.raises(InvalidPolicy, match=r"\.gitignore, is over"):
        load(EVERYTHING)
