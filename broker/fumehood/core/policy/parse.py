"""Turns a policy file's bytes into a Policy, or into mistakes with their key, line and fix."""

import json
import re
import tomllib
from pathlib import Path
from typing import Final, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fumehood.core.policy.lines import Key, Lines
from fumehood.core.policy.model import MistakeAt, Policy
from fumehood.core.project import OwnerError

MAX_POLICY_BYTES: Final = 128 * 1024
_FIXES: Final = {
    "missing": "this key is required; add it",
    "list_type": 'write a list in brackets, such as ["a", "b"]',
    "string_type": "write text in quotes",
    "int_type": "write a whole number without quotes",
    "float_type": "write a number without quotes",
    "bool_type": "write true or false without quotes",
    "dict_type": "write a table",
    "model_type": "write a table, under a heading in single brackets",
    "too_short": "it cannot be empty",
    "string_too_short": "it cannot be empty",
}


class Mistake(NamedTuple):
    key: str | None
    line: int | None
    message: str

    def __str__(self) -> str:
        line = f"line {self.line}" if self.line else ""
        return ": ".join(filter(None, (line, self.key, self.message)))


class InvalidPolicy(OwnerError):
    def __init__(self, *mistakes: Mistake) -> None:
        super().__init__("The policy is invalid.\n" + "\n".join(f"  {m}" for m in mistakes))
        self.mistakes = mistakes


def read_policy(file: Path) -> bytes:
    try:
        with open(file, "rb") as opened:
            return opened.read(MAX_POLICY_BYTES + 1)
    except OSError as error:
        fix = "`fumehood init` writes one, and --policy names another"
        message = f"{file.name} cannot be read ({error.strerror}); {fix}"
        raise InvalidPolicy(Mistake(None, None, message)) from error


def policy_text(source: bytes) -> str:
    # No legacy encoding is guessed, since a wrong guess could change what a deny pattern matches.
    text = source.decode(json.detect_encoding(source), errors="replace")
    return re.sub(r"\r\n?", "\n", text)


def parse_policy(source: bytes) -> Policy:
    if len(source) > MAX_POLICY_BYTES:
        raise InvalidPolicy(Mistake(None, None, f"it is over {MAX_POLICY_BYTES} bytes; shorten it"))
    text = policy_text(source)
    try:
        return Policy.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        number = int(line[1]) if line else text.rstrip().count("\n") + 1
        message = f'{error}; TOML is `key = "text"` or `key = ["a", "b"]`, with straight quotes'
        if "\xa0" in text.split("\n")[number - 1]:
            message = f"{error}; this line has a no-break space, so type its spaces again"
        raise InvalidPolicy(Mistake(None, number, message)) from error
    except ValidationError as error:
        lines = Lines(text)
        found = {m.key: m for m in (_mistake(item, lines) for item in reversed(error.errors()))}
        raise InvalidPolicy(*sorted(found.values(), key=lambda m: m.line or 0)) from error
    except (RecursionError, ValueError) as error:
        raise InvalidPolicy(Mistake(None, None, "a value is too long or too deep")) from error


def mistake_at(key: Key, lines: Lines, message: str) -> Mistake:
    return Mistake(".".join(part for part in key if isinstance(part, str)), lines.of(key), message)


def _mistake(error: ErrorDetails, lines: Lines) -> Mistake:
    # Pydantic puts the branch of a union, and "[key]", into the location. Neither is a key.
    key = [part for part in error["loc"] if not re.search(r"\[|^(str|bool)$", str(part))]
    if isinstance(cause := error.get("ctx", {}).get("error"), ValueError):
        below = cause.key if isinstance(cause, MistakeAt) else ()
        return mistake_at([*key, *below], lines, str(cause))
    fix = _FIXES.get(error["type"]) or error["msg"].replace("Input should", "it should")
    return mistake_at(key, lines, fix)
