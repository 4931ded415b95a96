import hashlib
import os
import pty
import subprocess

import pytest

from fumehood.core import approval
from fumehood.core.approval import NotApproved, PolicyInForce
from fumehood.core.engine_record import recorded_socket
from fumehood.core.project import OwnerError
from fumehood.owner.doctor.installation import check_policy
from harness import FUMEHOOD, NO_LIMITS, SECRET, shell_build, wait_until

FILES = {"posts/a.md": "a", "posts/b.md": SECRET, "notes/a.md": SECRET}
READ = '[files]\nread = ["posts"]\n'
NARROWER = READ + 'deny = ["b.md"]\n'
WIDER = '[files]\nread = ["posts", "notes"]\n'


def sha256(site):
    return hashlib.sha256(site.project.policy_file.read_bytes()).hexdigest()


def test_each_call_meets_the_policy_as_it_stands(make_site):
    rest = shell_build("a", "cat posts/*", inputs=["posts"]) + NO_LIMITS
    site = make_site(READ + rest, FILES, approve=False)
    assert site.error("read_file", path="posts/a.md") == "POLICY_NOT_APPROVED"
    assert site.build()["error"] == "POLICY_NOT_APPROVED"
    assert not site.containers()

    assert site.cli("policy", "approve", "--yes").exit_code == 0
    site.close()  # A new broker starts a builder ahead.
    assert site.ok("read_file", path="posts/b.md")["content"] == SECRET
    wait_until(lambda: [c["State"] for c in site.containers("builder")] == ["running"])

    site.set_policy(NARROWER + rest, approve=False)
    built = site.build()
    assert built["status"] == "succeeded" and SECRET not in built["logTail"]
    assert site.error("read_file", path="posts/b.md") == "ACCESS_DENIED"
    assert site.audit()[-1]["policy"] == sha256(site)

    site.set_policy(WIDER + rest, approve=False)
    assert site.error("read_file", path="posts/a.md") == "POLICY_NOT_APPROVED"
    site.cli("policy", "approve", "--yes")
    assert site.ok("read_file", path="notes/a.md")["content"] == SECRET
    assert SECRET in site.build()["logTail"]

    site.set_policy(WIDER + rest + '[expect]\ndeny = ["notes"]', approve=False)
    refusal = site.call("read_file", path="posts/a.md")
    assert refusal["error"] == "POLICY_INVALID" and "expect.deny" in refusal["message"]


def test_setup_runs_nothing_of_an_unapproved_policy(site):
    step = '[builds.a.prepare]\ncommand = ["mkdir", "kept"]\nkeep = ["kept"]\n'
    site.set_policy(shell_build("a", "true") + step, approve=False)
    result = site.cli("setup")
    assert result.exit_code == 1 and "policy approve" in result.stderr
    assert "Preparing" not in result.output and not site.leftovers()


@pytest.mark.parametrize("text", [READ, NARROWER])
@pytest.mark.parametrize("target", ["notes", "moved"])
def test_a_directory_swapped_for_a_link_needs_approval(site, text, target):
    for path, content in FILES.items():
        site.write(path, content)
    site.set_policy(READ)
    site.set_policy(text, approve=False)
    in_force = PolicyInForce(site.project)
    assert in_force.get() is in_force.get()
    (site.root / "posts").rename(site.root / "moved")
    (site.root / "posts").symlink_to(target)
    assert in_force.get_or_none() is None
    assert f"leads to {site.root / target}" in site.cli("policy", "approve", "--yes").stdout
    assert in_force.get().places["posts"] == str(site.root / target)


def test_a_narrower_edit_does_not_move_the_approval(site):
    site.set_policy(READ)
    in_force = PolicyInForce(site.project)
    slower = READ + '[limits]\ndefault = "1/minute"'
    for text, is_in_force in ((slower, True), (READ + "# Reworded", True), (WIDER, False)):
        site.set_policy(text, approve=False)
        assert bool(in_force.get_or_none()) == is_in_force


@pytest.mark.parametrize(
    ("approved", "stricter"),
    [
        (READ, NARROWER),
        (READ + 'not_secret = ["posts/ca.pem"]', READ),
        ('[files]\nread = ["posts", "posts/a.bak"]', READ),
    ],
)
def test_what_a_rule_in_force_has_denied_returns_only_with_approval(site, approved, stricter):
    site.set_policy(approved)
    site.set_policy(stricter, approve=False)
    assert check_policy(site.project)[0].status == "warning"
    site.set_policy(approved, approve=False)
    with pytest.raises(NotApproved, match="bring back"):
        PolicyInForce(site.project).get()
    assert site.cli("policy", "diff").exit_code == 1
    assert "wider" in site.cli("policy", "approve", "--yes").stdout
    assert check_policy(site.project)[0].status == "ok"


def test_a_deny_that_the_broker_has_met_outlasts_a_reset_and_a_restart(make_site):
    site = make_site(READ, FILES)
    assert site.ok("read_file", path="posts/b.md")
    site.set_policy(NARROWER, approve=False)
    assert site.error("read_file", path="posts/b.md") == "ACCESS_DENIED"
    site.set_policy(READ, approve=False)
    assert site.error("read_file", path="posts/b.md") == "POLICY_NOT_APPROVED"
    site.close()
    assert site.error("read_file", path="posts/b.md") == "POLICY_NOT_APPROVED"
    assert "1 more file readable: posts/b.md" in site.cli("policy", "approve", "--yes").stdout
    assert site.ok("read_file", path="posts/b.md")


def test_pinning_again_brings_back_nothing_that_git_ignored(site):
    ignore_file = site.write(".gitignore", "b.md")
    site.set_policy(READ, approve=False)
    approval.pin(site.project, sha256(site))
    ignore_file.unlink()
    approval.pin(site.project, sha256(site))
    assert not PolicyInForce(site.project).get().reads.rules.judge("posts/b.md").allowed


def test_a_damaged_approval_approves_nothing(site):
    site.set_policy(READ)
    assert PolicyInForce(site.project).get()
    site.project.approval.write_text("{")
    with pytest.raises(NotApproved):
        PolicyInForce(site.project).get()


def test_only_the_pinned_file_is_in_force(site):
    site.set_policy(READ, approve=False)
    in_force = PolicyInForce(site.project)
    assert site.cli("policy", "approve", "--pin", "0" * 64).exit_code == 1
    assert site.cli("policy", "approve", "--yes", "--pin", "").exit_code == 1
    assert in_force.get_or_none() is None
    assert site.cli("policy", "approve", "--pin", sha256(site)).exit_code == 0
    assert in_force.get().sha256 == site.audit("--all")[-1]["policy"]
    site.set_policy(NARROWER, approve=False)
    with pytest.raises(NotApproved, match="pinned"):
        in_force.get()


def test_pinning_again_does_not_approve_a_swapped_link(site):
    site.set_policy(READ, approve=False)
    for _ in range(2):
        approval.pin(site.project, sha256(site))
    (site.root / "posts").symlink_to("notes")
    with pytest.raises(OwnerError, match="leads elsewhere"):
        approval.pin(site.project, sha256(site))


def test_approve_needs_a_terminal_or_yes_but_no_engine(site, no_engine):
    site.set_policy(READ, approve=False)
    refused = site.cli("policy", "approve", input="y\n")
    assert refused.exit_code == 1 and "--yes" in refused.stderr
    assert not site.project.approval.exists()
    approved = site.cli("policy", "approve", "--yes")
    assert approved.exit_code == 0 and "warning" in approved.stdout
    assert recorded_socket(site.project).endswith("absent.sock")


def test_approve_approves_the_bytes_that_it_showed(site):
    site.set_policy(NARROWER)
    site.set_policy(READ, approve=False)
    shown, (keyboard, terminal) = sha256(site), pty.openpty()
    command = [FUMEHOOD, "policy", "approve", "--policy", site.project.policy_file]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE) as process:
        screen = b""
        while b"[y/N]" not in screen:
            more = process.stdout.read1()
            assert more, screen
            screen += more
        site.set_policy(WIDER, approve=False)
        os.write(keyboard, b"y\n")
        process.communicate()
    os.close(keyboard)
    os.close(terminal)
    assert b"files.deny: removes b.md" in screen
    assert approval.approved(site.project).grants.sha256 == shown
    assert PolicyInForce(site.project).get_or_none() is None
