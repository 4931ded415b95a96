"""What a secret looks like: as content, as a file's name and as a variable's."""

import re
from typing import Final

# The kind, lower-case text that any match holds (it is far quicker to look for), and the pattern.
KINDS: Final = (
    (
        "a private key",
        ["private key"],
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?:-----(?:\s+[\w/+=]{20,})+)?",
    ),
    ("an AWS access key", ["akia", "asia"], r"\bA[KS]IA[A-Z0-9]{16}\b"),
    (
        "a GitHub token",
        ["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_"],
        r"gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{40}",
    ),
    ("a GitLab token", ["glpat-"], r"glpat-[\w-]{20}"),
    ("a Slack token", ["xox"], r"xox[abeprs]-\d[\w-]{16}"),
    ("a Slack webhook", ["/services/t"], r"hooks\.slack\.com/services/T\w+/B\w+/\w{20}"),
    ("a Stripe key", ["k_live_"], r"[sr]k_live_[A-Za-z0-9]{20}"),
    ("a Google API key", ["aiza"], r"AIza[\w-]{35}"),
    ("a model provider's key", ["sk-"], r"sk-(?<!\wsk-)(?:(?:ant|proj)-[\w-]{32}|[A-Za-z0-9]{40})"),
    ("an npm token", ["npm_"], r"npm_[A-Za-z0-9]{36}"),
    (
        "a password in a URL",
        ["@"],
        r"(?P<lead>://[\w.-]{1,64}:)(?!pass(?:word)?@)[\w%!+.~-]{6,128}(?=@\w)",
    ),
    (
        "a key or password",
        ["secret", "token", "passw", "_key", "apikey"],
        r"(?P<lead>(?i:secret|token|passw(?:or)?d|(?:api|secret|access|private)_?key)[\"']?"
        r"[ ]{0,8}[:=][ ]{0,8}[\"']?)(?=[\w/+-]{0,64}\d)(?=[\w/+-]{0,64}[A-Za-z])[\w/+-]{20}",
    ),
)
# A policy's values are masked more readily than files are searched. Characters that mean something
# to a shell are left out, so that no command can pass for a secret.
_IN_URLS: Final = (
    r"(?P<lead>://[\w.%+-]{0,64}:)(?!pass(?:word)?@|\d+/)[\w%!+.~=,*/-]{1,256}(?=@\w)",
    r"(?P<lead>://)[\w%+=-]{12,256}(?=:?@\w)",
    r"(?P<lead>[?&][\w-]{0,20}(?i:token|secret|password|key|signature)=)[\w%+.~=-]+",
)
SIGNS: Final = ("@", "PRIVATE KEY")
"""Every kind holds one of these, or else a run of 20 letters, digits, and _ / + -."""
MASK: Final = "(looks like a secret)"
NOT_A_SECRET: Final = "fumehood:not-a-secret"
"""On a line, it says that what looks like a secret there is an example."""
_VARIABLE: Final = re.compile(r"(^|_)(SECRET|TOKEN|PASS(WORD|WD)?|CREDENTIALS?|(API)?KEY)$", re.I)
_NAME: Final = re.compile(r"secret|passw|credential|private.?key|\.(sql|sqlite3?|dump|ovpn)\b")
_SITE_FILES: Final = re.compile(
    r"\.(mdx?|markdown|rst|html?|njk|astro|[jt]sx?|s?css|png|jpe?g|gif|webp|avif|svg)$"
)


def kind_of(text: str) -> str | None:
    return next((kind for kind, _, pattern in KINDS if re.search(pattern, text, re.ASCII)), None)


def masked(text: str) -> str:
    """Masks the secret alone. Otherwise a fake secret could hide a command from the reviewer."""
    for pattern in (*_IN_URLS, *(pattern for _, _, pattern in KINDS)):
        text = re.sub(rf"(?:{pattern})[\w+=-]*", _mask, text, flags=re.ASCII)
    return text


def _mask(found: re.Match[str]) -> str:
    """The group `lead` is what only tells that a secret follows."""
    return (found.groupdict().get("lead") or "") + MASK


def is_secret_variable(name: str, value: str) -> bool:
    return bool(value and _VARIABLE.search(name) and "PUBLIC" not in name)


def has_secret_name(path: str) -> bool:
    """A post about passwords has such a name too, so pages, code and images never count."""
    name = path.rpartition("/")[2].lower()
    return bool(not _SITE_FILES.search(name) and _NAME.search(name))
