"""Holds the checks on drafts against the real generators. scripts/fuzz makes the long run."""

import os
import re
import tomllib
from pathlib import Path
from random import Random

import pytest

from harness import engine
from live.generators.fuzz_drafts import MARKER, draft_to_hide, draft_to_publish, marker
from live.generators.fuzz_site import FuzzSite, live_script

SITES = tomllib.loads(Path(__file__).with_name("fuzz_sites.toml").read_text("utf-8"))
DRAFTS = int(os.environ.get("FUMEHOOD_FUZZ_DRAFTS", "200"))
SEED = os.environ.get("FUMEHOOD_FUZZ_SEED", "1")
# Each hidden draft is judged with those before it on disk, so these batches are smaller.
HIDDEN_BATCH, PUBLISHED_BATCH = 200, 1000
BROKEN = "breaks the build"


@pytest.fixture(scope="module", params=SITES)
def site(request, make_shared_site, tmp_path_factory):
    case = SITES[request.param]
    like = SITES.get(case.get("like"), {"files": {}})
    case = like | case | {"files": like["files"] | case["files"], "name": request.param}
    made = make_shared_site(files=case["files"])
    try:
        for command in (["init", made.root], ["setup", "--host-network"]):
            result = made.cli(*command)
            assert result.exit_code == 0, result.output
        made.close()
        site = FuzzSite(made, case, tmp_path_factory.mktemp("fuzz"))
        yield site
    finally:
        with engine() as client:
            kept = client.volumes(filters={"label": f"fumehood.stored={made.project.id}"})
            for volume in kept["Volumes"] or ():
                client.remove_volume(volume["Name"])


def fault_of_hidden(site, files):
    build = site.build(files)
    if build.exit_code:
        return f"{BROKEN}: {build.log[:600]}"
    unlisted = site.case.get("unlisted", ())
    pages = {path: page for path, page in build.files.items() if not path.startswith(unlisted)}
    if shown := [path for path, page in pages.items() if re.search(MARKER.encode(), page)]:
        return f"is published: {shown[0]}"
    paths = {*pages, *site.baseline.files}
    changed = [path for path in paths if build.files.get(path) != site.baseline.files.get(path)]
    return f"changes another page: {min(changed)}" if changed else None


def fault_of_published(site, files):
    build = site.build(files)
    if build.exit_code:
        return f"{BROKEN}: {build.log[:600]}"
    for path, page in build.files.items():
        if path.endswith(".js") or (path.endswith(".html") and live_script(page)):
            return f"gives a live script: {path} {live_script(page)}"
    if b"The home page" not in build.files["index.html"]:
        return "takes the home page"
    # A draft that the generator skipped would pass without having been tried. A few lose their
    # marker otherwise: the older Hugo drops the text after `~~~<!--more-->`.
    shown = set(re.findall(MARKER, b"".join(build.files.values()).decode(errors="replace")))
    sent = set(re.findall(MARKER, "".join(files.values())))
    return "is not shown" if len(sent - shown) > len(sent) / 50 else None


def smallest_failure(site, fault_of, files):
    """Halves a failing batch for as long as one half fails alone. None if the batch passes."""
    if not (fault := fault_of(site, files)):
        return None
    items = list(files.items())
    for half in (items[: len(items) // 2], items[len(items) // 2 :]) if len(items) > 1 else ():
        if failure := smallest_failure(site, fault_of, dict(half)):
            return failure
    return fault, files


def run(site, make_draft, batch, passing, fault_of):
    """Returns the share of the drafts that the checks let through."""
    count = 0
    for start in range(0, DRAFTS, batch):
        drafts = [
            make_draft(Random(f"{SEED} {site.case['name']} {number}"), number, site.case["header"])
            for number in range(start, min(start + batch, DRAFTS))
        ]
        files = passing(drafts)
        count += len(files)
        if failure := smallest_failure(site, fault_of, files):
            pytest.fail(f"A draft {failure[0]}\n{list(failure[1].items())[:5]}", pytrace=False)
    print(f"\n{site.case['name']}, seed {SEED}: {passing.__name__} {count} of {DRAFTS}")
    return count / DRAFTS


def test_a_draft_that_is_written_at_once_changes_nothing(site):
    assert run(site, draft_to_hide, HIDDEN_BATCH, site.written_at_once, fault_of_hidden) > 0.2


def test_an_unmarked_draft_gives_no_live_script(site):
    assert run(site, draft_to_publish, PUBLISHED_BATCH, site.unmarked, fault_of_published) > 0.2


def test_each_oracle_can_fail(site):
    """The controls go into the site past the checks."""
    path, published = site.path("control"), site.case["published"]
    broken = {path: f"{site.case['broken']}\n\nText.\n"}
    assert fault_of_hidden(site, broken).startswith(BROKEN)
    assert "is published" in fault_of_hidden(site, {path: f"{published}\n\n{marker(0)}\n"})
    assert "changes another page" in fault_of_hidden(site, {path: f"{published}\n\nText.\n"})
    script = {path: f"{published}\n\n<script>alert(1)</script>\n"}
    innocent = site.unmarked(draft_to_publish(Random(n), n, site.case["header"]) for n in range(4))
    fault, files = smallest_failure(site, fault_of_published, innocent | script)
    assert ("gives a live script" in fault, files) == (True, script)
