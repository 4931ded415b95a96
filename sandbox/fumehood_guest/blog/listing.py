"""Cuts the list of posts into pages of bounded size."""

import heapq
import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from operator import attrgetter
from typing import Final

from fumehood_common.messages import AnswerT, Message
from fumehood_common.messages.reader import FileProblem, PostList
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_guest.blog.post import MAX_PATH, Post, clip, printable

MAX_POSTS: Final = 50
MAX_CHARACTERS: Final = 22_000
MAX_PROBLEMS: Final = 20
_PROBLEM_CHARACTERS: Final = 4_000
_ORDER: Final = attrgetter("age", "path")


def page(posts: list[Post], skipped: dict[str, str], cursor: str | None) -> PostList:
    problems = _problems(skipped | {post.path: post.problem for post in posts if post.problem})
    remaining = posts
    if cursor is not None:
        after = _position(cursor)
        remaining = [post for post in posts if _ORDER(post) > after]
    first = heapq.nsmallest(MAX_POSTS, remaining, key=_ORDER)
    rows = fitting(map(Post.listed, first), MAX_CHARACTERS - 500 - _size(problems))
    last = json.dumps(_ORDER(first[len(rows) - 1])) if len(rows) < len(remaining) else None
    next_cursor = last and urlsafe_b64encode(last.encode()).decode()
    return PostList(posts=rows, total=len(posts), next_cursor=next_cursor, problems=problems)


def fitting(rows: Iterable[AnswerT], room: int = MAX_CHARACTERS) -> list[AnswerT]:
    """The first rows that fit in so many characters of JSON; at least one, to make progress."""
    kept: list[AnswerT] = []
    for row in rows:
        room -= _size(row) + 2
        if kept and room < 0:
            break
        kept.append(row)
    return kept


def _problems(messages: dict[str, str]) -> list[FileProblem]:
    paths = heapq.nsmallest(MAX_PROBLEMS, messages)
    every = [
        FileProblem(path=printable(p[:MAX_PATH]), message=clip(messages[p], 400)) for p in paths
    ]
    rows = fitting(every, _PROBLEM_CHARACTERS)
    if left := len(messages) - len(rows):
        message = f"{left} more files have problems. Filter by locale or tag to see others."
        rows.append(FileProblem(path="", message=message))
    return rows


def _position(untrusted_cursor: str) -> tuple[float, str]:
    try:
        position = json.loads(urlsafe_b64decode(untrusted_cursor))
    except (ValueError, RecursionError):
        position = None
    match position:
        case [float(age), str(path)]:
            return age, path
    hint = "Pass nextCursor exactly as it came, or leave it out to start again."
    raise Refusal(ErrorCode.INVALID_ARGUMENTS, "cursor is not one that this list gave.", hint)


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False, default=Message.to_json))
