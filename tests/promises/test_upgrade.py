"""What release 0.1.0 stored opens whole: its policy, approval, drafts, audit log and build."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from fumehood.core.engine_record import record_engine
from fumehood.core.state.database import open_database
from fumehood.core.state.runs import RunStore
from fumehood.owner.preview.choice import choose_run
from harness import REPOSITORY, post

RELEASED = REPOSITORY / "tests/released/0.1.0"
BUILD_ID = "93c1144333c8"
AUDIT_RECORDS = 15


def restore(dump, file):
    file.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(file)) as database:
        database.executescript(dump.read_text("utf-8"))


@pytest.fixture
def site(make_site, tmp_path):
    site = make_site(root=shutil.copytree(RELEASED / "site", tmp_path.resolve() / "site"))
    project = site.project
    project.make_directory()
    approval = (RELEASED / "approval.json").read_text("utf-8")
    project.approval.write_text(approval.replace("{ROOT}", str(site.root)), "utf-8")
    restore(RELEASED / "state.sql", project.database)
    restore(RELEASED / f"runs/{BUILD_ID}.sql", project.archives / f"{BUILD_ID}.sqlite")
    record_engine(project)
    return site


def test_the_policy_is_in_force_without_a_new_approval(site):
    assert site.ok("read_file", path="content/posts/en/old.md")["content"] == post("Old", "Two.")
    assert site.error("read_file", path="content/posts/private/plan.md") == "ACCESS_DENIED"
    saved = site.save("cay", post("Çay", "Üçüncü."), "tr")
    assert (saved["revision"], saved["state"]) == (3, "written")
    assert site.build()["status"] == "succeeded"
    site.project.approval.unlink()  # Control.
    assert site.error("read_file", path="content/posts/en/old.md") == "POLICY_NOT_APPROVED"


def test_the_drafts_show_and_accept(site):
    rows = json.loads(site.cli("drafts", "list", "--all", "--json").stdout)
    assert [(r["name"], r["revision"], r["state"], r["built"], r["note"]) for r in rows] == [
        ("tr/cay", 2, "written", "succeeded", None),
        ("en/code", 2, "waiting", "succeeded", "Ready."),
        ("en/done", 1, "accepted", None, None),
        ("en/dropped", 1, "discarded", None, None),
        ("en/old", 1, "waiting", "succeeded", None),
    ]
    assert "İlk." in site.cli("drafts", "show", "tr/cay", "--revision", 1).stdout
    assert "since you saw revision 1" in site.cli("drafts", "accept", "en/code", "--yes").stderr
    assert "9 ! {{< note >}}" in site.cli("drafts", "show", "en/code").stdout
    assert "-One.\n+Two." in site.cli("drafts", "show", "en/old").stdout
    assert "İnce belli." in site.cli("drafts", "show", "tr/cay").stdout
    for name, text in {"en/code": "Second.", "en/old": "Two.", "tr/cay": "İnce belli."}.items():
        assert site.cli("drafts", "accept", name, "--allow-code").exit_code == 0
        assert text in (site.root / f"content/posts/{name}.md").read_text("utf-8")


def test_the_audit_chain_verifies_and_goes_on(site):
    def verified():
        result = json.loads(site.cli("audit", "verify", "--json").stdout)
        return result["ok"], result["records"]

    assert verified() == (True, AUDIT_RECORDS)
    assert site.cli("drafts", "discard", "tr/cay").exit_code == 0
    assert not (site.root / "content/posts/tr/cay.md").exists()
    assert verified() == (True, AUDIT_RECORDS + 1)


def test_the_builds_result_and_output_open_for_the_owner(site):
    with closing(open_database(site.project)) as database:
        result, archive = choose_run(RunStore(database, site.project.archives), None)
    assert (result.id, result.status, result.log_tail) == (BUILD_ID, "succeeded", "built\n")
    assert [draft.page for draft in result.drafts] == ["cay.html", "code.html", "old.html"]
    assert "İnce belli." in archive.get("cay.html").data.decode()
    # That build could see files which are now out of reach, so only the owner still gets it.
    assert "could see other files" in site.call("get_build_result", id=BUILD_ID)["message"]


def test_an_edit_of_guessed_text_that_still_waits_is_not_written(site):
    garbled = site.write("content/posts/en/old.md", post("Çay").encode() + b"\x92").read_bytes()
    with closing(open_database(site.project)) as database:
        query = "UPDATE revisions SET base_sha256 = ? WHERE slug = 'old'"
        database.execute(query, (hashlib.sha256(garbled).hexdigest(),))
    assert "not valid UTF-8" in site.cli("drafts", "accept", "en/old", "--yes").stderr
    assert (site.root / "content/posts/en/old.md").read_bytes() == garbled
