"""Deny patterns, with git as an independent oracle."""

import itertools
import unicodedata

import pytest

from fumehood.core.policy.patterns import BUILT_IN_DENY, compile_deny
from fumehood_common.rules import PathRules

NAMES = ["a", "B", "ab", "a.md", "b.tar.gz", ".a", "a b", "a+", "[a]", "#a"]
PATHS = ["/".join(names) for depth in (1, 2, 3) for names in itertools.product(NAMES, repeat=depth)]
PATTERNS = r"""a a/ /a /a/ b a/b a/b/ *.md *.gz *.tar.* /*.md a/*.md a* *b ? a? ?/? * */a */*/a **/a
**/a/b a/**/b a/**/*.md a/* [ab] [!a] [a-b]b a+ \[a\] \#a .* **/*.md a**b"""


def ignored_by_git(site, git, patterns, paths):
    # A name may be a directory, and whether it is must not show, so "a/" also covers a file.
    site.write(".gitignore", "".join(f"{pattern.rstrip('/')}\n" for pattern in patterns))
    command = ("-c", "core.ignorecase=true", "check-ignore", "--no-index", "--stdin", "-z")
    return set(git(*command, input="\0".join(paths).encode()).decode().split("\0")[:-1])


def denied(patterns, paths):
    rules = PathRules({"": "all"}, [compile_deny(pattern, pattern) for pattern in patterns])
    # Git has no notion of a backup of an ignored file.
    denials = {path: rules.denial(path) for path in paths}
    return {path for path, why in denials.items() if why and "made from" not in why.rule}


def test_each_pattern_denies_what_git_ignores(site, git):
    for patterns in (*([pattern] for pattern in PATTERNS.split()), ["*.md", "*.gz", "/a/b", "a b"]):
        expected = ignored_by_git(site, git, patterns, PATHS)
        assert expected and denied(patterns, PATHS) == expected, patterns


def test_the_built_in_patterns_deny_what_git_ignores(site, git):
    patterns = [pattern for kind in BUILT_IN_DENY.values() for pattern in kind]
    names = [pattern.replace("*", fill) for pattern in patterns for fill in ("", "x.y")]
    paths = [form.format(name) for name in names for form in ("{}", "a/{}/b", "x{}", "{}.md")]
    expected = ignored_by_git(site, git, patterns, paths)
    assert denied(patterns, paths) == expected != set(paths)


@pytest.mark.parametrize("pattern", ["İçerik", "/a/içerik/", "*.İçerik", "?çerik"])
def test_case_and_unicode_form_do_not_matter(pattern):
    spellings = [unicodedata.normalize(f, n) for f in ("NFC", "NFD") for n in ("İÇERİK", "içerik")]
    paths = {f"a/{'x.' * ('*' in pattern)}{name}/b.md" for name in spellings}
    assert denied([pattern], {*paths, "a/other/b.md"}) == paths
