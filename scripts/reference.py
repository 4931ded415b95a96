"""Writes the reference pages under docs/ from the code. With --check, fails if they are stale."""

import json
import sys
import types
import typing
from pathlib import Path

import click
from pydantic import BaseModel

from fumehood.broker.tool_list import json_schema
from fumehood.contract.errors import ERRORS
from fumehood.contract.operations import OPERATIONS
from fumehood.core.policy.decide import rate_of
from fumehood.core.policy.model import Policy
from fumehood.core.policy.patterns import BUILT_IN_DENY
from fumehood.owner.cli import fumehood
from fumehood_common.rules import Cause

DOCS = Path(__file__).parents[1] / "docs/reference"
NOTICE = "<!-- Written by scripts/reference.py from the code. -->"


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |" for line in lines
    )


def type_of(schema):
    if "anyOf" in schema:
        return " or ".join(map(type_of, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema.get("type") == "array":
        return f"list of {type_of(schema['items'])}" if "items" in schema else "list"
    return schema.get("type", "any")


def fields(schema, prefix="", seen=None):
    """Nested objects follow their parent. One that has been shown is named instead."""
    seen = {} if seen is None else seen
    for name, field in schema.get("properties", {}).items():
        inner = next(iter(field.get("anyOf", [field])))
        path = f"{prefix}{name}" + "[]" * ("properties" in inner.get("items", {}))
        inner = inner.get("items", inner)
        shape = json.dumps(inner.get("properties"))
        like = f" As `{seen[shape]}`." if shape in seen else ""
        yield path, name in schema.get("required", ()), field, like
        if "properties" in inner and not like:
            seen[shape] = path
            yield from fields(inner, f"{path}.", seen)


def tools():
    yield (
        "# Tools and resources\n\nA result is one JSON object, given as `structuredContent` and as "
        "the first text block. An unknown value is null. A resource gives its tool's result and "
        "shares its rate. `[limits]` in the policy replaces the built-in rates; a rate of N allows "
        "a burst of N. A tool is offered only if the policy has its section."
    )
    yield table(
        ["Tool", "Kind", "Section", "Built-in rate", "Resource"],
        [
            [
                f"[`{o.name}`](#{o.name})",
                o.kind,
                f"`{o.section}`",
                str(rate_of(None, o)),
                f"`{o.resource.uri}`" if o.resource else "",
            ]
            for o in OPERATIONS.values()
        ],
    )
    for operation in OPERATIONS.values():
        yield f"## {operation.name}\n\n{operation.description}"
        for heading, model, mode in (
            ("Argument", operation.arguments, "validation"),
            ("Result field", operation.result, "serialization"),
        ):
            rows = [
                [
                    f"`{path}`" + " (optional)" * (mode == "validation" and not required),
                    type_of(field),
                    (field.get("description", "") + like).replace("\n", " ").strip(),
                ]
                for path, required, field, like in fields(json_schema(model, mode))
            ]
            yield table([heading, "Type", "Meaning"], rows)


def errors():
    yield (
        "# Errors\n\nA tool never raises. It gives a result with `isError` and the object "
        "`{error, message, hint, tool}`. A failed resource read has that object as its JSON-RPC "
        "error's `data`. Many errors carry a more exact hint than the one below."
    )
    yield table(["`error`", "When", "Hint"], [[f"`{code}`", *row] for code, row in ERRORS.items()])


def section_in(annotation):
    """The section that a key holds, and whether there are many of them by name."""
    if isinstance(annotation, type) and not isinstance(annotation, types.GenericAlias):
        return (annotation, False) if issubclass(annotation, BaseModel) else (None, False)
    for argument in typing.get_args(annotation):
        if section := section_in(argument)[0]:
            return section, typing.get_origin(annotation) is dict
    return None, False


def sections(model, name="", description=""):
    rows, below = [], []
    for key, field in model.model_fields.items():
        section, is_named = section_in(field.annotation)
        if section:
            below.append(
                (section, f"{name}.{key}".strip(".") + ".NAME" * is_named, field.description)
            )
        elif field.is_required():
            rows.append([f"`{key}`", "required", field.description])
        else:
            default = "" if field.default in (None, [], {}) else f"`{json.dumps(field.default)}`"
            rows.append([f"`{key}`", default, field.description])
    yield f"## `[{name}]`\n\n{description}" if name else "## Top level"
    yield table(["Key", "Default", "Meaning"], rows)
    for arguments in below:
        yield from sections(*arguments)


def policy():
    yield (
        "# policy.toml\n\nEvery section is optional, and a missing one removes its tools. An "
        "unknown key is an error. Paths are relative to `root`, and only `[metrics]` may leave it. "
        "Save the file as UTF-8, or as UTF-16 with a byte order mark. "
        "[Reviewing a policy](../review.md) "
        "covers approval."
    )
    yield from sections(Policy)
    yield (
        "## Always denied\n\nThe policy file, the `[metrics]` paths, and these names at any depth. "
        "Like `files.deny`, they ignore letter case and Unicode form, and a pattern for a "
        "directory also covers a file of that name. [What is in reach](../reach.md) has the rest."
    )
    kinds = {
        Cause.DENIED: ("Version control", "Nothing"),
        Cause.ENV_FILE: ("Environment files", "`not_secret`"),
        Cause.BY_PRODUCT: ("By-products", "Naming the path in `read`, `inputs` or `not_secret`"),
        Cause.SECRET_NAME: ("Names of secrets", "`not_secret`"),
    }
    rows = [
        [*kinds[cause], " ".join(f"`{pattern}`" for pattern in patterns)]
        for cause, patterns in BUILT_IN_DENY.items()
    ]
    yield table(["Kind", "Lifted by", "Names"], rows)


def commands(command=fumehood, parent=None):
    context = click.Context(command, parent, command.name, terminal_width=96)
    if parent is None:
        yield (
            "# Commands\n\nExit status: 0 if all is well; 1 for a refusal, a failure or a finding; "
            "2 for wrong usage. State lies in "
            "`~/.local/state/fumehood`, or in `FUMEHOOD_STATE_DIR`."
            '\n\nFor completion, put `eval "$(_FUMEHOOD_COMPLETE=bash_source fumehood)"` in your '
            "shell's start-up file. There are `zsh_source` and `fish_source` too."
        )
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from commands(command.resolve_command(context, [name])[1], context)
    else:
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"


if __name__ == "__main__":
    DOCS.mkdir(exist_ok=True)
    for page in (commands, errors, policy, tools):
        file, text = DOCS / f"{page.__name__}.md", "\n\n".join([NOTICE, *page()]) + "\n"
        if "--check" not in sys.argv:
            file.write_text(text, "utf-8")
        elif not file.exists() or file.read_text("utf-8") != text:
            sys.exit(f"{file.name} is stale. Run: .venv/bin/python scripts/reference.py")
