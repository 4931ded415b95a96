"""Plays an agent against a copy of the example site. Every line shown comes from a real reply."""

import re
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, Final

import anyio
from mcp import Client

from fumehood.core.bundle import BUNDLE
from fumehood.core.project import OwnerError, Project
from fumehood.core.state.audit import AuditLog
from fumehood.core.state.database import open_database
from fumehood.owner.doctor.scratch_project import mcp_client, scratch_project
from fumehood_common.refusal import ErrorCode

Show = Callable[[str, str, str], None]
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


def run_demo(show: Show) -> None:
    with scratch_project(_copy_example) as project:
        if failure := anyio.run(_play, project, show):
            raise OwnerError(f"The demo went wrong: {failure}")
        with closing(open_database(project)) as database:
            audit = AuditLog(database)
            outcomes = Counter(record["outcome"] for record in audit.records())
            count, head, broken = audit.verify()
    chain = f"record {broken.id} {broken.what}" if broken else f"hash chain whole up to {head[:8]}"
    tally = ", ".join(f"{number} {outcome}" for outcome, number in outcomes.most_common())
    show(f"The owner reads the audit trail: {count} calls, {chain}", "ok", tally)


def _copy_example(directory: Path) -> None:
    shutil.copy(BUNDLE / "policy.toml", directory)
    shutil.copytree(BUNDLE / "examples", directory / "examples")
    (directory / "examples/blog/.env").write_text("DEPLOY_TOKEN=planted-by-the-demo\n")


class _Unexpected(Exception):
    pass


async def _play(project: Project, show: Show) -> str | None:
    async with mcp_client(project) as client:
        try:
            await _call_tools(client, show)
        except _Unexpected as unexpected:
            return str(unexpected)
    return None


async def _call_tools(client: Client, show: Show) -> None:
    async def call(tool: str, expected: str | None = None, /, **arguments: Any) -> dict[str, Any]:
        result: dict[str, Any] = (await client.call_tool(tool, arguments)).structured_content
        if result.get("error") != expected:
            raise _Unexpected(f"{tool}: {result.get('message', 'it was not refused')}")
        return result

    listed = await call("get_post_list")
    first = listed["posts"][0]
    show("get_post_list", "ok", f'{listed["total"]} posts; the newest is "{first["title"]}"')

    file = await call("read_file", path=first["path"])
    show(f"read_file {file['path']}", "ok", f"{file['size']} bytes, from a read-only container")

    denied = await call("read_file", ErrorCode.ACCESS_DENIED, path=".env")
    show("read_file .env", denied["error"], f"readable: {', '.join(denied['readable'])}")

    draft = {"slug": "ilk-gun", "locale": "tr"}
    content = _DRAFT.format(date="2026-02-30")
    bad = await call("save_blog_draft", ErrorCode.INVALID_FRONT_MATTER, **draft, content=content)
    show("save_blog_draft tr/ilk-gun, with a mistake", bad["error"], bad["message"])

    saved = await call("save_blog_draft", **draft, content=_DRAFT.format(date="2026-02-28"))
    detail = (
        f"revision {saved['revision']} is {saved['state']} for the owner; the site is untouched"
    )
    show("save_blog_draft tr/ilk-gun, corrected", "ok", detail)

    build = await call("trigger_build_preview", waitSeconds=50)
    detail = f"{build['status']} in {build['durationMs']} ms, offline: {build['fileCount']} files"
    show("trigger_build_preview", "ok", detail)

    page = await call("read_preview", id=build["id"], path=build["drafts"][0]["page"])
    heading = re.search(r"<h1.*?</h1>", page["content"])
    show(f"read_preview {page['path']}", "ok", heading[0] if heading else page["content"][:60])

    speed = (await call("get_pagespeed"))["reports"][0]
    logs = await call("get_log_summary")
    detail = (
        f"{speed['url']} has an LCP of {speed['lab']['lcpMs']:.0f} ms; "
        f"{logs['requests']} requests, p95 {logs['p95Ms']:.0f} ms"
    )
    show("get_pagespeed, get_log_summary", "ok", detail)

    loop = [
        (await client.call_tool("get_post_list")).structured_content for _ in range(_LOOP_CALLS)
    ]
    refused = [result for result in loop if "error" in result]
    if not refused:
        raise _Unexpected("the loop was not cut off")
    detail = f"{len(refused)} of them refused; retry after {refused[-1]['retryAfterSeconds']} s"
    show(f"get_post_list, {_LOOP_CALLS} times in a loop", refused[-1]["error"], detail)
