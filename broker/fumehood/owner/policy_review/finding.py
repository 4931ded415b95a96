"""One thing that the review has to say about a policy."""

from typing import Literal, NamedTuple

from fumehood.core.policy.grants import Grants
from fumehood.core.policy.routes import routes
from fumehood.owner.policy_review.reach import rule_line

Rank = Literal["error", "danger", "warning", "note"]


class Finding(NamedTuple):
    rank: Rank
    line: int | None
    message: str
    fix: str
    code: str
    subject: str = ""
    """The file or key that it is about."""

    @property
    def may_be_acknowledged(self) -> bool:
        """A gap cannot be: its builds would be incomplete all the same."""
        return bool(self.subject) and self.code != "kept-out"

    @property
    def id(self) -> str:
        """By which the policy can acknowledge it."""
        return f"{self.code}:{self.subject}"


def line_to(grants: Grants, real: str) -> int | None:
    """The policy's line that lets the agent learn this file."""
    return next((rule_line(grants, r.rule) for r in routes(grants, real) if r.allowed), None)
