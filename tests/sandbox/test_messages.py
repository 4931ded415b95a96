"""One definition of a message binds both sides: for mypy, and when an answer arrives."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import ValidationError

from fumehood_common.messages import Bounds, Message
from fumehood_common.messages.reader import FileContent
from fumehood_common.paging import MAX_IMAGE_BYTES, PAGE_BYTES
from fumehood_sandbox.guest import adapter

SANDBOX = Path(__file__).parents[2] / "sandbox"
PROGRAM = """
from fumehood_common.messages import AnswerT, Request
from fumehood_common.messages.reader import FileContent, FileList, ListFiles, ReadFile

def ask(request: Request[AnswerT]) -> AnswerT: raise NotImplementedError
def read(request: ReadFile) -> FileContent: raise NotImplementedError
def takes_another(request: ListFiles) -> FileContent: raise NotImplementedError
def gives_another(request: ReadFile) -> FileList: raise NotImplementedError

ask(ReadFile(path="a", offset=0)).next_offset
ReadFile.handled_by(read)
ReadFile(path="a")  # wrong
ReadFile(path="a", offset="0")  # wrong
ReadFile.handled_by(takes_another)  # wrong
ReadFile.handled_by(gives_another)  # wrong
FileList(entries=[], nextCursor=None)  # wrong
ask(ReadFile(path="a", offset=0)).entries  # wrong
"""
ANSWER = {"path": "a.md", "size": 1, "sha256": "0" * 64, "content": "a"}


def test_mypy_sees_each_mismatch(tmp_path):
    command = [sys.executable, "-m", "mypy", "--config-file=", "--no-site-packages", "-c", PROGRAM]
    environment = {"MYPYPATH": str(SANDBOX)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    wrong = {n for n, line in enumerate(PROGRAM.split("\n"), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r":(\d+): error", done.stdout))) == wrong, done


@pytest.mark.parametrize(
    "change",
    [
        {"content": "a" * (PAGE_BYTES + 1)},
        {"body": bytes(MAX_IMAGE_BYTES + 1)},
        {"path": "a\0"},
        {"sha256": "0"},
        {"size": None},
        {"mimeType": "text/html"},
        {"unknown": 1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_an_answer_beyond_its_bounds_is_refused(change):
    assert adapter(FileContent).validate_python(ANSWER).content == "a"
    with pytest.raises(ValidationError):
        adapter(FileContent).validate_python(ANSWER | change)


def test_bounds_that_would_not_apply_are_an_error():
    class Careless(Message):
        text: Annotated[str | None, Bounds(max_length=1)]

    with pytest.raises(TypeError, match="cannot be bounded"):
        adapter(Careless)
