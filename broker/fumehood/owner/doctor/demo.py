"""Plays an agent against a copy of the example site. Every line shown comes from a real reply."""

import re
import shutil
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any, Final

import click

from fumehood.core.bundle import BUNDLE
from fumehood.core.project import OwnerError
from fumehood.core.state.audit import AuditLog
from fumehood.core.state.database import open_database
from fumehood.owner.doctor.scratch_project import Call, agent_of, scratch_project
from fumehood.owner.terminal import safe
from fumehood_common.refusal import ErrorCode

_LOOP_CALLS: Final = 47
_DRAFT: Final = """\
---
title: "Çeker ocakta ilk gün"
date: {date}
tags: [güvenlik]
description: "Bir taslak, yayımlanmadan önce nasıl görünür?"
---

Bu yazıyı bir yapay zekâ ajanı yazdı. Sitenin sahibi kabul edene kadar taslak olarak bekleyecek.
"""


def run_demo() -> None:
    with scratch_project(_copy_example) as project:
        with agent_of(project) as call:
            _play(call)
        with closing(open_database(project)) as database:
            audit = AuditLog(database)
            outcomes = Counter(record["outcome"] for record in audit.records())
            count, head, broken = audit.verify()
    chain = f"record {broken.id} {broken.what}" if broken else f"hash chain whole up to {head[:8]}"
    tally = ", ".join(f"{number} {outcome}" for outcome, number in outcomes.most_common())
    _show(f"The owner reads the audit trail: {count} calls, {chain}", "ok", tally)


def _copy_example(directory: Path) -> None:
    shutil.copy(BUNDLE / "policy.toml", directory)
    shutil.copytree(BUNDLE / "examples", directory / "examples")
    (directory / "examples/blog/.env").write_text("DEPLOY_TOKEN=planted-by-the-demo\n")


def _show(action: str, outcome: str, detail: str) -> None:
    click.secho(safe(action), bold=True)
    color = "green" if outcome == "ok" else "yellow"
    click.echo(f"  {click.style(outcome, fg=color)}  {safe(detail)}")


def _play(call_unchecked: Call) -> None:
    def call(tool: str, expected: str | None = None, /, **arguments: Any) -> dict[str, Any]:
        result = call_unchecked(tool, **arguments)
        if result.get("error") != expected:
            why = result.get("message", "it was not refused")
            raise OwnerError(f"The demo went wrong: {tool}: {why}")
        return result

    listed = call("get_post_list")
    first = listed["posts"][0]
    _show("get_post_list", "ok", f'{listed["total"]} posts; the newest is "{first["title"]}"')

    file = call("read_file", path=first["path"])
    _show(f"read_file {file['path']}", "ok", f"{file['size']} bytes, from a read-only container")

    denied = call("read_file", ErrorCode.ACCESS_DENIED, path=".env")
    _show("read_file .env", denied["error"], f"readable: {', '.join(denied['readable'])}")

    draft = {"slug": "ilk-gun", "locale": "tr"}
    content = _DRAFT.format(date="2026-02-30")
    bad = call("save_blog_draft", ErrorCode.INVALID_FRONT_MATTER, **draft, content=content)
    _show("save_blog_draft tr/ilk-gun, with a mistake", bad["error"], bad["message"])

    saved = call("save_blog_draft", **draft, content=_DRAFT.format(date="2026-02-28"))
    detail = (
        f"revision {saved['revision']} is {saved['state']} for the owner; the site is untouched"
    )
    _show("save_blog_draft tr/ilk-gun, corrected", "ok", detail)

    build = call("trigger_build_preview", waitSeconds=50)
    detail = f"{build['status']} in {build['durationMs']} ms, offline: {build['fileCount']} files"
    _show("trigger_build_preview", "ok", detail)

    page = call("read_preview", id=build["id"], path=build["drafts"][0]["page"])
    heading = re.search(r"<h1.*?</h1>", page["content"])
    _show(f"read_preview {page['path']}", "ok", heading[0] if heading else page["content"][:60])

    speed = call("get_pagespeed")["reports"][0]
    logs = call("get_log_summary")
    detail = (
        f"{speed['url']} has an LCP of {speed['lab']['lcpMs']:.0f} ms; "
        f"{logs['requests']} requests, p95 {logs['p95Ms']:.0f} ms"
    )
    _show("get_pagespeed, get_log_summary", "ok", detail)

    loop = [call_unchecked("get_post_list") for _ in range(_LOOP_CALLS)]
    refused = [result for result in loop if "error" in result]
    if not refused:
        raise OwnerError("The demo went wrong: the loop was not cut off")
    detail = f"{len(refused)} of them refused; retry after {refused[-1]['retryAfterSeconds']} s"
    _show(f"get_post_list, {_LOOP_CALLS} times in a loop", refused[-1]["error"], detail)
