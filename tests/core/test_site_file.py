"""The owner writes to a file just as Fumehood replaces or removes it."""

import hashlib
import sys
from contextlib import ExitStack, suppress

import pytest

from fumehood.core.approval import load
from fumehood.core.work_tree import file_system, site_file
from fumehood.core.work_tree.site_file import NotAsExpected, SiteFile
from harness import BLOG_POLICY, Site

PATH = "content/posts/en/tea.md"
OLD, NEW, MINE = b"old\n", b"new\n", b"the owner's line\n"
OLD_SHA256 = hashlib.sha256(OLD).hexdigest()
needs_leases = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of writers")


class Killed(BaseException):
    pass


class Post:
    def __init__(self, root):
        site = Site(root, BLOG_POLICY, approve=False)
        self.path = site.write(PATH, OLD)
        self.file = SiteFile(load(site.project), PATH)

    def replace(self):
        self.file.write(NEW, OLD_SHA256)

    def remove(self):
        self.file.remove(OLD_SHA256)

    def append(self):
        with self.path.open("ab") as file:
            file.write(MINE)

    def directory(self):
        return {file.name: file.read_bytes() for file in self.path.parent.iterdir()}


@pytest.fixture(params=["atomic exchange", "link and rename"])
def post(request, tmp_path, monkeypatch):
    if request.param == "link and rename":
        monkeypatch.setattr(file_system, "_exchange_atomically", lambda *_: False)
    return Post(tmp_path)


@pytest.fixture
def after_the_check(monkeypatch):
    def arrange(action):
        require = SiteFile._require
        monkeypatch.setattr(SiteFile, "_require", lambda *call: (require(*call), action()))

    return arrange


@pytest.fixture
def once_moved_aside(monkeypatch):
    def arrange(action):
        pending, drop = [action], SiteFile._drop_if_untouched

        def act_then_drop(*call):
            if pending:
                pending.pop()()
            return drop(*call)

        monkeypatch.setattr(SiteFile, "_drop_if_untouched", act_then_drop)

    return arrange


def kill():
    raise Killed


each_change = pytest.mark.parametrize("change", [Post.replace, Post.remove])


def test_an_untouched_file_is_replaced_or_removed_and_a_reader_is_no_hindrance(post):
    with post.path.open("rb"):
        post.replace()
    assert post.directory() == {"tea.md": NEW}
    post.path.write_bytes(OLD)
    post.remove()
    assert post.directory() == {}


@each_change
def test_an_append_just_after_the_check_stays(post, change, after_the_check):
    after_the_check(post.append)
    with pytest.raises(NotAsExpected, match="has changed"):
        change(post)
    assert post.directory() == {"tea.md": OLD + MINE}


@each_change
def test_an_editors_save_by_renaming_just_after_the_check_stays(post, change, after_the_check):
    saved = post.path.with_name("saved")
    saved.write_bytes(MINE)
    after_the_check(lambda: saved.replace(post.path))
    with pytest.raises(NotAsExpected, match="has changed"):
        change(post)
    assert post.directory() == {"tea.md": MINE}


@needs_leases
@each_change
def test_a_file_that_is_open_for_writing_is_left_alone(post, change):
    with post.path.open("ab") as file:
        with pytest.raises(NotAsExpected, match="open for writing"):
            change(post)
        file.write(MINE)
    assert post.directory() == {"tea.md": OLD + MINE}


@needs_leases
@each_change
def test_a_writer_that_opens_before_the_swap_may_write_long_after(post, change, after_the_check):
    with ExitStack() as stack:
        opened = []
        after_the_check(lambda: opened.append(stack.enter_context(post.path.open("ab"))))
        with suppress(NotAsExpected):
            change(post)
        opened[0].write(MINE)
    assert post.directory() == {"tea.md": OLD + MINE}


@pytest.mark.parametrize(("change", "second"), [(Post.replace, NEW + MINE), (Post.remove, MINE)])
def test_writes_on_both_sides_of_the_swap_are_both_kept(
    post, change, second, after_the_check, once_moved_aside
):
    after_the_check(post.append)
    once_moved_aside(post.append)
    with pytest.raises(NotAsExpected, match="kept beside it") as refused:
        change(post)
    found = post.directory()
    assert set(found) == {"tea.md", str(refused.value).split()[-1]}
    assert set(found.values()) == {OLD + MINE, second}


@pytest.mark.parametrize(("change", "left"), [(Post.replace, {"tea.md": NEW}), (Post.remove, {})])
def test_a_crash_midway_leaves_nothing_behind(post, change, left, once_moved_aside):
    once_moved_aside(kill)
    with pytest.raises(Killed):
        change(post)
    assert post.directory() != left
    post.file.recover_after_crash()
    assert post.directory() == left


@each_change
def test_a_crash_midway_loses_no_append(post, change, after_the_check, once_moved_aside):
    after_the_check(post.append)
    once_moved_aside(kill)
    with pytest.raises(Killed):
        change(post)
    post.file.recover_after_crash()
    assert post.directory() == {"tea.md": OLD + MINE}


def test_a_crash_before_the_swap_leaves_the_old_file(post, monkeypatch):
    monkeypatch.setattr(site_file, "exchange", lambda *_: kill())
    with pytest.raises(Killed):
        post.replace()
    post.file.recover_after_crash()
    assert post.directory() == {"tea.md": OLD}
