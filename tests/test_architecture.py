"""What ARCHITECTURE.md says of the code is true."""

import re
import subprocess
import sys
import tomllib
from typing import get_type_hints
from unittest.mock import MagicMock

import grimp
import pytest

from fumehood.broker.services import Services
from fumehood.contract.operations import OPERATIONS
from harness import REPOSITORY

PAGE = (REPOSITORY / "ARCHITECTURE.md").read_text("utf-8")


def lines_of(files):
    return sum(file.read_bytes().count(b"\n") for file in files)


def trusted_rows():
    """Each row's stated size, and its files but for those of earlier rows."""
    section = PAGE.partition("### Read first")[2].partition("\n## ")[0]
    seen, rows = set(), []
    for names, size in re.findall(r"^\|[^|]+\| (`.+`) \| ([\d,]+) \|$", section, re.MULTILINE):
        files = set()
        for name in re.findall("`(.+?)`", names):
            top = "sandbox" if name.startswith("fumehood_") else "broker/fumehood"
            path = REPOSITORY / top / name
            assert path.exists(), name
            files |= set(path.rglob("*.py")) if path.is_dir() else {path}
        rows.append((int(size.replace(",", "")), files - seen))
        seen |= files
    return rows


def test_every_guard_lies_in_a_file_that_is_listed_as_trusted():
    trusted = {file for _, files in trusted_rows() for file in files}
    guards = tomllib.loads((REPOSITORY / "tests/guards.toml").read_text("utf-8"))
    assert [name for name, row in guards.items() if REPOSITORY / row["file"] not in trusted] == []
    assert REPOSITORY / "sandbox/fumehood_guest/build/pages.py" not in trusted  # Control.


def test_the_sizes_are_true():
    for size, files in trusted_rows():
        assert size == pytest.approx(lines_of(files), rel=0.05), sorted(files)[0]
    total = int(re.search(r"source's ([\d,]+) lines", PAGE)[1].replace(",", ""))
    source = [file for top in ("broker", "sandbox") for file in (REPOSITORY / top).rglob("*.py")]
    assert total == pytest.approx(lines_of(source), rel=0.02)


@pytest.mark.parametrize(
    ("module", "is_loaded"),
    [("fumehood.broker.__main__", False), ("fumehood.owner.cli.setup", True)],
)
def test_the_broker_loads_none_of_the_owners_code(module, is_loaded):
    script = f"import sys, {module}, fumehood_sandbox.docker.engine; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    for name in (
        "fumehood.owner",
        "fumehood.owner.setup.prepare",
        "fumehood_sandbox.docker.images",
    ):
        assert (name in loaded) == is_loaded, name


def test_what_host_and_guest_share_needs_only_the_standard_library():
    graph = grimp.build_graph("fumehood_common", include_external_packages=True, cache_dir=None)
    imported = {name.partition(".")[0] for name in graph.modules}
    assert imported - sys.stdlib_module_names == {"fumehood_common"}


def test_each_operation_has_a_handler_of_its_arguments_and_its_result():
    handlers = Services(MagicMock(), MagicMock()).handlers
    assert handlers.keys() == OPERATIONS.keys()
    for name, operation in OPERATIONS.items():
        _, arguments, result = get_type_hints(handlers[name]).values()
        assert (arguments, result) == (operation.arguments, operation.result), name
