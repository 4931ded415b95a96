"""Builds as an agent uses them. What they may not do is in test_containment.py."""

import json

import pytest

from harness import BLOG_POLICY, NO_LIMITS, post, shell_build, wait_until

POLICY = "".join(
    (
        BLOG_POLICY,
        NO_LIMITS,
        shell_build("preview", "mkdir out; cp -a content/. out", inputs=["content"], output="out"),
        shell_build("slow", "echo begun; sleep 60", inputs=["content"]),
        shell_build(
            "messy",
            """
            echo changed >> content/posts/en/a.md
            mkdir -p node_modules/.cache out
            cp /bin/echo "$(mktemp -d)/tool" && /tmp/tmp.*/tool "$HOME ran" > out/ran.txt
            cat content/posts/en/a.md > out/a.txt; chmod 600 out/a.txt
            printf 'bad \\377\\376 bytes\\n'
            sleep 60 &
            """,
            inputs=["content"],
            output="out",
        ),
        shell_build(
            "noisy",
            """
            seq 9000
            printf '\\033[31mERROR\\033[0m /tmp/site/content/posts/en/a.md:4: no such tag\\n'
            seq 9000; exit 3
            """,
            inputs=["content"],
        ),
        shell_build("linked", "mkdir real; touch real/a; ln -s real out", output="out"),
        shell_build("fonts", "echo 'getaddrinfo EAI_AGAIN fonts.example'; exit 1"),
        shell_build("split", "mkdir pages static; echo p > pages/a.html; echo s > static/a.css"),
        'output = { "/" = "pages", "/_next/static" = ["static", "missing"] }\n',
        '[builds.typo]\nimage = "fumehood-guest"\ncommand = ["no-such-program", "$(id)"]\n',
        '[builds.absent]\nimage = "fumehood-test-absent"\ncommand = ["true"]\n',
    )
)


@pytest.fixture(scope="module")
def site(make_shared_site):
    return make_shared_site(POLICY, {"content/posts/en/a.md": post()})


def output(site, run, path):
    return site.call("read_preview", id=run["id"], path=path).get("content")


def test_each_build_sees_the_files_as_they_are_at_the_call(site):
    site.write("content/gone.txt", "old")
    site.write("content/kind", "a file")
    site.write("content/same-size.txt", "one")
    assert output(site, site.build(), "gone.txt") == "old"
    wait_until(lambda: [c for c in site.containers("builder") if c["State"] == "running"])
    (site.root / "content/gone.txt").unlink()
    (site.root / "content/kind").unlink()
    site.write("content/kind/inner.txt", "a directory")
    site.write("content/same-size.txt", "two")
    run = site.build()
    assert (run["status"], run["exitCode"], run["fileCount"]) == ("succeeded", 0, 3)
    found = [output(site, run, path) for path in ("gone.txt", "kind/inner.txt", "same-size.txt")]
    assert found == [None, "a directory", "two"]


def test_a_messy_build_works_and_reaches_neither_the_site_nor_the_next_build(site):
    for _ in range(2):
        run = site.build("messy")
        assert run["status"] == "succeeded"  # Though a child still has its output open.
        assert output(site, run, "ran.txt") == "/tmp/home ran\n"
        assert output(site, run, "a.txt") == post() + "changed\n"
        assert run["logTail"] == "bad \ufffd\ufffd bytes\n"
    assert (site.root / "content/posts/en/a.md").read_text() == post()
    assert not (site.root / "node_modules").exists()


def test_the_error_in_the_middle_of_a_long_log_is_a_problem(site):
    run = site.build("noisy")
    assert (run["error"], run["status"], run["exitCode"]) == ("BUILD_FAILED", "failed", 3)
    assert [(p["path"], p["line"]) for p in run["problems"]] == [("content/posts/en/a.md", 4)]
    log, offset = "", 0
    while offset is not None:
        page = site.call("get_build_result", id=run["id"], logOffset=offset)
        log, offset = log + page["log"], page["nextLogOffset"]
    numbers = "".join(f"{number}\n" for number in range(1, 9001))
    assert log == f"{numbers}ERROR content/posts/en/a.md:4: no such tag\n{numbers}"
    assert site.error("read_preview", id=run["id"], path="/") == "NOT_FOUND"


def test_a_retry_joins_the_run_unless_an_input_has_changed(site):
    def trigger():
        return site.ok("trigger_build_preview", build="slow", waitSeconds=0)["id"]

    first = trigger()
    wait_until(lambda: site.ok("get_build_result", id=first, waitSeconds=0)["logTail"] == "begun\n")
    assert trigger() == first
    site.write("content/new.txt", "new")
    second = trigger()
    site.save("newer")
    third = trigger()
    assert len({first, second, third}) == 3
    for run in (third, second, first):
        assert site.ok("cancel_build", id=run)["status"] == "cancelled"
    assert site.ok("get_build_result", id=first)["logTail"] == "begun\n"
    site.ok("discard_draft", slug="newer", locale="en")


def test_cancelling_a_finished_build_changes_nothing(site):
    run = site.build()
    assert site.ok("cancel_build", id=run["id"]) == run


def test_a_build_that_wants_the_network_says_so(site):
    assert "network" in site.build("fonts")["hint"]


def test_output_can_come_from_several_directories(site):
    run = site.build("split")
    assert (output(site, run, "/a.html"), output(site, run, "_next/static/a.css")) == ("p\n", "s\n")
    assert site.ok("read_preview", id=run["id"], path="/")["entries"] == [
        {"path": "_next", "type": "directory", "size": None},
        {"path": "a.html", "type": "file", "size": 2},
    ]
    assert site.error("read_preview", id=run["id"], path="../state.sqlite") == "ACCESS_DENIED"


def test_a_command_that_is_missing_fails_with_its_name(site):
    run = site.build("typo")
    assert (run["status"], run["exitCode"]) == ("failed", 127)
    assert "no-such-program" in run["logTail"]


def test_a_missing_image_names_the_fix(site):
    result = site.build("absent")
    assert result["error"] == "SANDBOX_UNAVAILABLE"
    assert "fumehood setup" in result["hint"]
    run = site.ok("trigger_build_preview", build="absent", waitSeconds=0)
    for _ in range(2):
        assert site.call("get_build_result", id=run["id"])["hint"] == result["hint"]


def test_an_output_that_was_not_made_is_named(site):
    run = site.build("linked")
    assert (run["status"], run["fileCount"]) == ("succeeded", 0)
    assert "no directory out" in run["reason"]


def test_unknown_names_and_extra_arguments_are_refused(site):
    assert site.build("nope")["error"] == "INVALID_ARGUMENTS"
    assert site.build(command=["id"])["error"] == "INVALID_ARGUMENTS"
    assert site.build(waitSeconds=51)["error"] == "INVALID_ARGUMENTS"
    assert site.build(drafts=["en/nope"])["error"] == "NOT_FOUND"
    for tool in ("get_build_result", "cancel_build"):
        assert site.error(tool, id="../x") == "NOT_FOUND"


def test_builds_queue_by_the_engines_capacity_and_a_full_queue_is_busy(make_site):
    builds = "".join(shell_build(f"b{n}", "sleep 60", cpus=4096) for n in range(17))
    site = make_site(NO_LIMITS + builds)
    runs = [site.call("trigger_build_preview", build=f"b{n}", waitSeconds=0) for n in range(17)]
    assert runs.pop()["error"] == "BUSY"

    def statuses():
        return [site.ok("get_build_result", id=run["id"], waitSeconds=0)["status"] for run in runs]

    wait_until(lambda: statuses() == ["running"] + ["queued"] * 15)
    site.ok("cancel_build", id=runs[0]["id"])
    wait_until(lambda: statuses() == ["cancelled", "running"] + ["queued"] * 14)


def test_waiting_on_a_build_does_not_starve_on_the_rate_limit(make_site):
    site = make_site('[limits]\ndefault = "1/hour"\n' + shell_build("slow", "sleep 3.5"))
    run = site.ok("trigger_build_preview", waitSeconds=0)
    while run["status"] in ("queued", "running"):
        run = site.ok("get_build_result", id=run["id"], waitSeconds=1)
    assert run["status"] == "succeeded"
    assert [site.error("get_build_result", id=run["id"]) for _ in range(2)] == [
        None,
        "RATE_LIMITED",
    ]


def test_old_previews_are_pruned_by_count_and_by_size(make_site):
    policy = NO_LIMITS + '[previews]\nkeep = 2\nsize = "1MiB"\n'
    site = make_site(policy + shell_build("copy", "cp -r in out", inputs=["in"], output="out"))

    def kept(runs):
        return [output(site, run, "a.txt") is not None for run in reversed(runs)][::-1]

    site.write("in/a.txt", "small")
    runs = [site.build() for _ in range(3)]
    assert kept(runs) == [False, True, True]
    site.write("in/big.txt", "x" * 2**21)
    runs.append(site.build())
    assert kept(runs) == [False, False, False, True]
    assert len(list(site.project.archives.iterdir())) == 1
    assert site.ok("get_build_result", id=runs[0]["id"])["status"] == "succeeded"


def test_a_preview_is_withheld_once_the_policy_hides_more(make_site):
    build = shell_build("copy", "cp -r in out", inputs=["in"], output="out")
    site = make_site(build, {"in/a.txt": "visible"})
    run = site.build()
    site.set_policy(NO_LIMITS + build)
    assert output(site, run, "a.txt") == "visible"
    site.set_policy('[files]\ndeny = ["a.txt"]\n' + build)
    assert site.error("read_preview", id=run["id"], path="a.txt") == "NOT_FOUND"
    assert output(site, site.build(), "a.txt") is None


def test_a_running_builds_log_is_withheld_once_the_policy_hides_more(make_site):
    build = NO_LIMITS + shell_build("slow", "cat in/a.txt; sleep 60", inputs=["in"])
    site = make_site(build, {"in/a.txt": "visible"})
    run = site.ok("trigger_build_preview", waitSeconds=0)["id"]
    wait_until(lambda: site.ok("get_build_result", id=run, waitSeconds=0)["logTail"] == "visible")
    site.set_policy('[files]\ndeny = ["a.txt"]\n' + build)
    assert site.error("get_build_result", id=run, waitSeconds=0) == "NOT_FOUND"
    assert site.error("cancel_build", id=run) == "NOT_FOUND"


def test_the_copy_can_have_stand_ins_and_drafts_without_their_flag(make_site):
    build = shell_build(
        "copy", "cp -r content out", inputs=["content"], output="out", clear_draft_flag=True
    )
    build += f'stand_ins = {{ "content/fonts.json" = {json.dumps("{}")} }}\n'
    site = make_site(BLOG_POLICY + build, {"content/posts/en/a.md": post(draft="true")})
    site.save("new", post(draft="true"))
    run = site.build()
    assert output(site, run, "fonts.json") == "{}"
    assert "draft" not in output(site, run, "posts/en/new.md")
    assert "draft: true" in output(site, run, "posts/en/a.md")
