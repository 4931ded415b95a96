"""Findings as SARIF 2.1.0, which code scanning shows beside the policy's lines."""

import os
from pathlib import Path
from typing import Any, Final
from urllib.parse import quote

from fumehood import __version__
from fumehood.owner.policy_review.check import Checked
from fumehood.owner.policy_review.git import repository_of

_LEVELS: Final = {"error": "error", "danger": "error", "warning": "warning", "note": "note"}


def sarif(checked: Checked, file: Path) -> dict[str, Any]:
    uri = quote(os.fsencode(os.path.relpath(file, repository_of(file) or file.parent)))
    results = []
    for found in checked.findings:
        place = {"artifactLocation": {"uri": uri}, "region": {"startLine": found.line or 1}}
        results.append(
            {
                "ruleId": found.code,
                "level": _LEVELS[found.rank],
                "message": _message(f"{found.message} {found.fix}"),
                "locations": [{"physicalLocation": place}],
            }
        )
    rules = [{"id": code} for code in sorted({found.code for found in checked.findings})]
    notices = [{"level": "warning", "message": _message(text)} for text in checked.left_out]
    run = {
        "tool": {"driver": {"name": "Fumehood", "version": __version__, "rules": rules}},
        "invocations": [
            {"executionSuccessful": not notices, "toolExecutionNotifications": notices}
        ],
        "results": results,
    }
    return {"version": "2.1.0", "runs": [run]}


def _message(text: str) -> dict[str, str]:
    # Brackets make a link even in plain text, and a file's name may hold them.
    return {"text": text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")}
