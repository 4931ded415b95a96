from typing import Literal, NamedTuple


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str | None = None


def passed_if(condition: object, name: str, detail: str, fix: str) -> Check:
    """`detail` says what should be so."""
    if condition:
        return Check(name, "ok", detail)
    return Check(name, "failed", f"Not so: {detail}", fix)
