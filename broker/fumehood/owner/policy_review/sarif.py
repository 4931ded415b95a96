"""Findings as SARIF 2.1.0, which code scanning shows beside the policy's lines."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fumehood import __version__
from fumehood.owner.policy_review.check import Checked
from fumehood.owner.policy_review.git import repository_of


def sarif(checked: Checked, file: Path) -> dict[str, Any]:
    uri = quote(os.fsencode(os.path.relpath(file, repository_of(file) or file.parent)))
    results = []
    for found in checked.findings:
        place = {"artifactLocation": {"uri": uri}, "region": {"startLine": found.line or 1}}
        result = {
            "ruleId": found.code,
            "level": "error" if found.rank == "danger" else found.rank,
            "message": _message(f"{found.message} {found.fix}"),
            "locations": [{"physicalLocation": place}],
        }
        results.append(result)
    rules = [{"id": code} for code in sorted({found.code for found in checked.findings})]
    notices = [{"level": "warning", "message": _message(text)} for text in checked.left_out]
    invocation = {"executionSuccessful": not notices, "toolExecutionNotifications": notices}
    run = {
        "tool": {"driver": {"name": "Fumehood", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "results": results,
    }
    return {"version": "2.1.0", "runs": [run]}


def _message(text: str) -> dict[str, str]:
    # Brackets make a link even in plain text, and a file's name may hold them.
    return {"text": text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")}
