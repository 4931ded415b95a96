"""Deny patterns: those that are always in force, and how any of them is matched."""

import re
from functools import cache
from typing import Final

from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

from fumehood_common.paths import fold, nfc
from fumehood_common.rules import Cause, Deny

_DATA_FILES: Final = ("json", "yml", "yaml", "toml", "xml", "ini", "txt", "csv")
# Whole names rather than `secret*`, which would hide a post on secret management.
_SECRET_NAMES: Final = (
    *("*.env", ".dev.vars*", ".flaskenv", ".mcp.json", ".git-credentials"),
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".terraform", ".vault-token"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".s3cfg", ".*_history"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk", "*.kdbx"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"),
    *("*.tfstate", "*.tfstate.*", "*.tfvars", "kubeconfig", "wp-config.php"),
    *("credentials", ".credentials*", "secrets", ".secrets*"),
    *(f"{name}.{kind}" for name in ("*credentials", "secrets") for kind in _DATA_FILES),
    *("client_secret*.json", "service[-_]account*.json", "serviceaccount*.json"),
)
# Each may hold the content or the name of a denied file. They are denied whatever file they
# come from, since a cache does not say which that is.
_BY_PRODUCTS: Final = (
    *("*~", r"\#*#", ".#*", ".*.sw[a-p]", "*.sw[op]", "*.kate-swp", "*.crswap"),
    *("*.save", "*.save.[0-9]"),
    *("*.bak", "*.bk", "*.backup", "*.old", "*.tmp", "*.orig", "*.rej", "*___jb_???___"),
    *("~$*", ".~lock.*", ".goutputstream-*", "*.sync-conflict-*", ".history", ".DS_Store", "._*"),
    *("__pycache__", "*.pyc", "*.pyo", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
    *("*.o", "*.class", "*.elc", "*.tsbuildinfo", ".eslintcache", ".sass-cache", ".jekyll-cache"),
    ".jekyll-metadata",
)
BUILT_IN_DENY: Final = {
    Cause.DENIED: (".git", ".hg", ".svn", ".jj", "*.fumehood-*"),
    Cause.ENV_FILE: (".env*",),
    Cause.BY_PRODUCT: _BY_PRODUCTS,
    Cause.SECRET_NAME: _SECRET_NAMES,
}


@cache
def built_in_deny() -> tuple[Deny, ...]:
    return tuple(
        compile_deny(f"built-in deny: {pattern}", pattern)._replace(cause=cause)
        for cause, patterns in BUILT_IN_DENY.items()
        for pattern in patterns
    )


def compile_deny(rule: str, pattern: str) -> Deny:
    if pattern.startswith("!"):
        raise ValueError("a deny pattern cannot be undone with !; remove it, or narrow the other")
    if pattern.startswith("#") or pattern != pattern.strip():
        raise ValueError(r"remove the spaces around the pattern, and write a leading # as \#")
    if re.search(r"\\\w", pattern) or {"..", ""} & set(pattern.strip("/").split("/")):
        raise ValueError("write the pattern from `root`, with one / between the names and no ..")
    if re.search(r"\[:\w+:\]", pattern):
        raise ValueError("named classes are not supported; write a range such as [0-9]")
    if pattern.startswith("./"):  # Git would let this match nothing.
        pattern = pattern[1:]
    any_depth = "/" not in pattern.rstrip("/")
    regexes = []
    for spelling in sorted({nfc(pattern), fold(pattern)}):
        try:
            regex, _ = GitIgnoreBasicPattern.pattern_to_regex("/" * any_depth + spelling)
        except ValueError:
            regex = None
        if regex is None:
            raise ValueError("this is not a gitignore pattern")
        regexes.append(regex if regex.startswith("^") else ".*" + regex)
    try:
        return Deny(rule, re.compile("|".join(regexes)).pattern, any_depth)
    except re.error:
        raise ValueError("its range in [ ] is not valid") from None


def deny_exactly(rule: str, path: str) -> Deny:
    spellings = sorted({nfc(path), fold(path)})
    regex = "|".join(re.escape(spelling + "/") if path else "" for spelling in spellings)
    return Deny(rule, regex, any_depth=False)
