"""Path handling against independent oracles: the kernel's own resolution, and plain Python."""

import io
import json
import os
import struct
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood.core.policy.patterns import compile_deny
from fumehood_common import paging
from fumehood_common.frames import BadFrame, Frame, read_frame
from fumehood_common.paths import normalize
from fumehood_common.refusal import Refusal
from fumehood_common.rules import PathRules
from fumehood_common.tree import Tree

FILES = ("in/a", "in/b/a", "in/.env", "in/b/.ENV", "in/private/a", "inside/a", "a")
READABLE = ("in/a", "in/b/a")
NAMES = ("in", "inside", "a", "b", "x", "y", ".env", ".ENV", "private", "..", ".", "")
PATHS = st.lists(st.sampled_from(NAMES), min_size=1, max_size=5).map("/".join)
LINKS = st.dictionaries(
    st.sampled_from(["in/x", "in/y", "in/b/x", "in/private/x", "x"]),
    PATHS.filter(lambda path: path and path[0] != "/")
    | st.sampled_from(["a", "b", "../a", ".env"]),
)


@settings(max_examples=300)
@given(LINKS, st.lists(PATHS | PATHS.map("in/".__add__), max_size=30))
def test_whatever_is_read_or_walked_is_an_allowed_file_by_the_kernels_account(links, paths):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve() / "site"
        for path in FILES:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(path)
        for link, target in links.items():
            (root / link).symlink_to(target)
        deny = [compile_deny(pattern, pattern) for pattern in (".env*", "private/")]
        tree = Tree.below(str(root), PathRules({"in": "rule"}, deny))
        walked = [entry.path for entry in tree.walk("") if not entry.is_directory]
        assert set(READABLE) <= set(walked)
        for path in filter(None, map(normalize, [*paths, *links, *walked])):
            try:
                content = tree.read(path, 100).decode()
            except Refusal:
                assert path not in walked
            else:
                assert content in READABLE
                assert os.path.realpath(root / path) == str(root / content)


@given(PATHS)
def test_normalizing_is_walking_the_names(path):
    expected = []
    for name in path.split("/"):
        if name == ".." and not expected:
            assert normalize(path) is None
            return
        if name == "..":
            expected.pop()
        elif name not in ("", "."):
            expected.append(name)
    assert normalize(path) == "/".join(expected)


@given(st.text(min_size=1, max_size=30), st.integers(1, 4000))
def test_pages_of_any_text_join_to_it(piece, repeats):
    text, joined, offset = piece * repeats, "", 0
    while offset is not None:
        page, offset = paging.text_page(text.encode(), offset)
        assert 0 < len(page.encode()) <= paging.PAGE_BYTES
        assert len(json.dumps(page, ensure_ascii=False)) <= 2 * paging.PAGE_BYTES + 2
        joined += page
    assert joined == text


@given(st.dictionaries(st.text(), st.text() | st.integers()), st.binary())
def test_a_frame_survives_the_wire_and_no_part_of_it_passes_for_one(head, body):
    data = Frame(head, body).encode()
    assert read_frame(io.BytesIO(data).read, len(data)) == (head, body)
    with pytest.raises(EOFError):
        read_frame(io.BytesIO(data[:-1]).read, len(data))


@given(st.integers(0, 40), st.integers(0, 2**32 - 1) | st.just(0), st.binary(max_size=60))
def test_any_bytes_are_a_bounded_frame_or_a_known_fault(head_size, body_size, data):
    stream = io.BytesIO(struct.pack(">II", head_size, body_size) + data)
    try:
        assert isinstance(read_frame(stream.read, 32).head, dict)
    except (BadFrame, EOFError):
        assert stream.tell() <= 8 + 32
