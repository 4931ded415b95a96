"""What `policy.toml` may say."""

import difflib
import posixpath
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from fumehood.contract.operations import OPERATIONS
from fumehood.core.policy import values
from fumehood.core.policy.values import Bytes, Filled, Name, PathInRoot, Seconds, Text
from fumehood_common.paths import is_within, nfc
from fumehood_sandbox.spec import MIB


class MistakeAt(ValueError):
    """A mistake at a key below the one that is being validated."""

    def __init__(self, *key: str | int, message: str) -> None:
        super().__init__(message)
        self.key = key


def _known_keys(table: object, known: Iterable[str]) -> object:
    """Takes keys in any letter case, and suggests the nearest for one that is unknown."""
    if not isinstance(table, dict):
        return table
    spelled = {}
    for key, value in table.items():
        if key.lower() not in known:
            nearest = difflib.get_close_matches(key.lower(), known, n=1)
            fix = f"did you mean `{nearest[0]}`?" if nearest else f"use one of {', '.join(known)}"
            raise MistakeAt(key, message=f"unknown key; {fix}")
        if key.lower() in spelled:
            raise MistakeAt(key, message="it is given twice, in two letter cases; remove one")
        spelled[key.lower()] = value
    return spelled


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        frozen=True,
        validate_default=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, table: object) -> object:
        return _known_keys(table, cls.model_fields)


def _key(default: object, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Files(Section):
    read: list[PathInRoot] = _key([], "Files and directories that the agent may read.")
    deny: list[values.DenyPattern] = _key(
        [], "Gitignore patterns, without `!`, that are hidden from reads and builds."
    )
    not_secret: list[PathInRoot] = _key(
        [], "Files or directories that only look like secrets, and so are not always denied."
    )


class Posts(Section):
    accept: Annotated[
        Literal["owner", "automatic"], BeforeValidator(lambda value: str(value).lower())
    ] = _key("owner", "Whether all drafts wait for the owner, or plain ones are written at once.")
    draft_flag: dict[Filled, Text | bool] = _key(
        {}, "The header field that hides a post on this site, such as `{ draft = true }`."
    )
    locales: dict[Name, values.PostPattern] = _key(
        ..., "Where each locale's new drafts go, with `{slug}` and maybe `{date}`.", min_length=1
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.accept == "automatic" and not self.draft_flag:
            message = "drafts would be published; add the site's `draft_flag = { draft = true }`"
            raise MistakeAt("accept", message=message)
        for index, (locale, pattern) in enumerate(self.locales.items()):
            if pattern in list(self.locales.values())[:index]:
                message = "another locale has the same pattern; give each a place of its own"
                raise MistakeAt("locales", locale, message=message)
        return self

    def directory(self, locale: str) -> str:
        return posixpath.dirname(self.locales[locale].partition("{")[0])

    def path(self, locale: str, slug: str, day: str) -> str:
        return self.locales[locale].format(slug=slug, date=day)


class Metrics(Section):
    pagespeed: list[Filled] = _key([], "Files or directories of Lighthouse and PageSpeed reports.")
    access_logs: list[Filled] = _key([], "Files or directories of access logs.")
    log_format: Filled | None = _key(
        None, "The server's own `log_format` or `LogFormat` string, if the layout is not built in."
    )


class Review(Section):
    webhook: bool = _key(False, "Whether request_review posts to the URL that `setup` stored.")


class Prepare(Section):
    command: list[Text] = _key(..., "Run only by `fumehood setup`, with a network.", min_length=1)
    inputs: list[PathInRoot] = _key([], "All that it sees. They are inputs of the build too.")
    keep: list[PathInRoot] = _key(
        ..., "Directories that builds get, read-only.", min_length=1, max_length=4
    )
    timeout: Seconds = _key("15m", "How long the command may run.")
    memory: Bytes = _key("6GiB", "Its memory, which includes what it writes.")
    env: dict[values.Variable, Text] = _key({}, "Its environment.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        for index, kept in enumerate(self.keep):
            others = [*self.keep[:index], *self.keep[index + 1 :], *self.inputs]
            if any(is_within(other, kept) for other in others) or not kept:
                message = "name a directory that holds no input and no other kept directory"
                raise MistakeAt("keep", index, message=message)
        return self


class Build(Section):
    image: values.Image = _key(..., "A `fumehood-` image, or any other that has `sh`.")
    command: list[Text] = _key(..., "The argument list; no shell reads it.", min_length=1)
    inputs: list[PathInRoot] = _key([], "What the build's copy holds. The agent can learn it all.")
    output: PathInRoot | dict[Text, PathInRoot | list[PathInRoot]] | None = _key(
        None, "The directory to keep, or a table from URL prefix to directories."
    )
    timeout: Seconds = _key("2m", "How long the command may run.")
    memory: Bytes = _key("1GiB", "Its memory, which includes what it writes.")
    disk: Bytes = _key("512MiB", "How much it may write.")
    processes: int = _key(512, "Its processes and threads.", ge=8, le=1_000_000)
    cpus: float = _key(2, "Its share of the processors, at most the engine's.", ge=0.01)
    env: dict[values.Variable, Text] = _key({}, "Its environment. The agent can learn it.")
    clear_draft_flag: bool = _key(
        False, "Remove `posts.draft_flag` from drafts in the copy, if no option builds drafts."
    )
    stand_ins: dict[PathInRoot, Text] = _key({}, "Files to add to the copy, by path and content.")
    prepare: Prepare | None = _key(None, "How to fetch the build's dependencies.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, least in (("memory", 16 * MIB), ("disk", MIB)):
            if getattr(self, key) < least:
                raise MistakeAt(key, message=f'give at least "{values.format_size(least)}"')
        if isinstance(self.output, dict) and any(".." in url.split("/") for url in self.output):
            raise MistakeAt("output", message='write URL prefixes such as "/" or "/static"')
        return self

    @property
    def output_directories(self) -> dict[str, list[str]]:
        table = {"": self.output} if isinstance(self.output, str) else self.output or {}
        return {
            posixpath.normpath("/" + url).strip("/"): [found] if isinstance(found, str) else found
            for url, found in table.items()
        }


class Previews(Section):
    keep: int = _key(50, "How many builds of each caller keep their output and log.", ge=1, le=1000)
    size: Bytes = _key("2GiB", "How much all of them may take. The newest is always kept.")


class Sandbox(Section):
    runtime: Name | None = _key(None, 'A runtime of the engine, such as `"runsc"` for gVisor.')
    idle: Seconds = _key("10m", "How long the broker and its containers stay after the last call.")


class Expect(Section):
    allow: list[PathInRoot] = _key([], "Paths that a read or a build must be able to see.")
    deny: list[PathInRoot] = _key([], "Paths of which no read or build may see anything.")


class Policy(Section):
    version: Literal[1] = _key(1, "The format of this file.")
    root: Filled = _key(".", "The site's directory, relative to this file.")
    files: Files | None = _key(None, "What the agent may read.")
    posts: Posts | None = _key(None, "Where posts are, and how drafts are accepted.")
    metrics: Metrics | None = _key(None, "What is summarised, and never readable raw.")
    review: Review = _key({}, "How the owner hears of a draft.")
    builds: dict[Name, Build] = _key({}, "Named builds.")
    limits: dict[str, values.RateValue] = _key(
        {}, 'A rate such as `"5/minute"` for a tool, or as `default` for all the others.'
    )
    previews: Previews = _key({}, "What is kept of earlier builds.")
    sandbox: Sandbox = _key({}, "How containers are run.")
    expect: Expect = _key({}, "Assertions. The policy does not load if one fails.")
    acknowledged: dict[Filled, values.Reason] = _key(
        {}, "Findings of `policy check` that you have weighed: each one's id, and your reason."
    )

    @field_validator("limits", mode="before")
    @classmethod
    def _spell_tools(cls, table: object) -> object:
        return _known_keys(table, ["default", *OPERATIONS])

    @model_validator(mode="after")
    def _check(self) -> Self:
        for locale in self.posts.locales if self.posts else ():
            assert self.posts
            directory = nfc(self.posts.directory(locale))
            if not any(is_within(directory, nfc(path)) for path in self.readable):
                message = "its directory is not readable; add it to `read` under [files]"
                raise MistakeAt("posts", "locales", locale, message=message)
        return self

    @property
    def readable(self) -> list[str]:
        return self.files.read if self.files else []

    @property
    def default_build(self) -> str | None:
        if len(self.builds) == 1:
            return next(iter(self.builds))
        return "preview" if "preview" in self.builds else None

    @property
    def takes_new_tags(self) -> bool:
        """Whether a build runs a generator that is known to collect no tag of a hidden draft."""
        words = {word for build in self.builds.values() for word in build.command}
        return not {"hugo", "jekyll", "pelican"}.isdisjoint(map(posixpath.basename, words))

    def has(self, key: str) -> bool:
        value: object = self
        for name in key.split("."):
            value = getattr(value, name, None)
        return bool(value)
