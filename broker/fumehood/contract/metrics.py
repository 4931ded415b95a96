"""Arguments of `get_pagespeed` and `get_log_summary`."""

from pydantic import Field

from fumehood.contract.model import Arguments


class PagespeedArguments(Arguments):
    url: str | None = Field(
        None, max_length=2000, description="A page's URL or path; end it with * for a prefix."
    )


class LogSummaryArguments(Arguments):
    since: str | None = Field(
        None,
        max_length=64,
        description="A date (2026-03-15, UTC), an ISO 8601 time, or an age (30m, 24h, 7d, 2w).",
    )
    until: str | None = Field(
        None, max_length=64, description="As `since`. A date is included whole; a time is not."
    )
    path: str | None = Field(
        None, max_length=1024, description="Only paths that start with this, such as /posts/."
    )
