"""What `generators/*.toml` may say about recognising and building a site."""

import tomllib
from typing import Any

from pydantic import BaseModel, ConfigDict

from fumehood.core.bundle import GENERATORS


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Probe(_Table):
    """A regex, looked for in the files that some globs match. Its group `value` is the answer."""

    files: list[str]
    text: str = r"\A"


class Setting(_Table):
    """A directory that the site's configuration may name."""

    default: str
    named_by: list[Probe] = []


class Adjustment(_Table):
    when: list[Probe] = []
    """All must match. `{file}` in `build` stands for the file in which the first one did."""
    choice: str | None = None
    """Of the adjustments that share this name, only the first that matches applies."""
    note: str | None = None
    draft_flag: dict[str, str | bool] = {}
    build: dict[str, Any] = {}
    before_command: list[str] = []
    after_command: list[str] = []


class Generator(_Table):
    name: str
    recognised_by: list[Probe]
    """Any one is enough."""
    content: Setting = Setting(default="")
    output: Setting
    """Where the owner's own builds go, which is never an input. It is `{output}` in `build`."""
    sections: list[str]
    """Where posts may be below `content`, the likeliest first. "*" is the fullest directory."""
    dated_names: bool = False
    draft_flag: dict[str, str | bool] = {}
    locales: list[Probe] = []
    """The default locale first. A group `directory` gives a locale content of its own."""
    locale_suffixes: bool = False
    """Whether the generator itself reads a name such as `post.tr.md` as a translation."""
    images: list[str] = []
    """Globs for what the agent may read besides posts."""
    inputs: list[str]
    inputs_named_by: list[Probe] = []
    build: dict[str, Any]
    """As in a policy, without `inputs`."""
    adjustments: list[Adjustment] = []
    """Applied in order, those of the files in `include` first."""
    problems: list[dict[str, Any]]


def generators() -> dict[str, Generator]:
    found = {}
    for file in sorted(GENERATORS.glob("*.toml")):
        table = tomllib.loads(file.read_text("utf-8"))
        for name in table.pop("include", ()):
            shared = tomllib.loads((GENERATORS / "shared" / f"{name}.toml").read_text("utf-8"))
            table |= {key: [*values, *table.get(key, ())] for key, values in shared.items()}
        found[file.stem] = Generator.model_validate(table)
    return found
