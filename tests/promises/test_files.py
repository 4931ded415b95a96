"""Reading and listing, through the reader container."""

import hashlib
import os
import shutil
import socket
import threading
import unicodedata
from contextlib import chdir

import pytest

from harness import BLOG_POLICY, NO_LIMITS, SECRET, post, shell_build

PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)
SECRETS = [
    ".env",
    "content/posts/.env",
    "content/posts/a/b/.ENV.local",
    "content/posts/en/deploy.PEM",
    "content/posts/.git/config",
    "content/posts/private/salary.md",
    "content/posts/en/Private/salary.md",
    "content/posts-private/x",
    "notes.md",
]
COPY_ALL = shell_build(
    "copy", "mkdir out; cp -r content out", inputs=["content/posts"], output="out"
)


@pytest.fixture(scope="module")
def site(make_shared_site):
    files = {path: post("Salary", SECRET) for path in SECRETS}
    files |= {"content/posts/en/a.md": post("First"), "public/images/dot.png": PNG}
    return make_shared_site(BLOG_POLICY + COPY_ALL + NO_LIMITS, files)


def listed(site, path):
    return [entry["path"] for entry in site.ok("list_files", path=path)["entries"]]


def built(site, path):
    """The file's text in a build's copy, or None."""
    return site.call("read_preview", id=site.build()["id"], path=path).get("content")


def test_a_file_comes_with_its_size_and_hash(site):
    data = (site.root / "content/posts/en/a.md").read_bytes()
    result = site.ok("read_file", path="content/posts/en/a.md")
    assert result["content"] == data.decode()
    assert (result["size"], result["nextOffset"]) == (len(data), None)
    assert result["sha256"] == hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize(
    "path",
    [
        *SECRETS,
        "../.env",
        "content/posts/../../.env",
        "/etc/passwd",
        "content",
        "policy.toml",
        "content/posts/.env/",
        "content/posts/.env/.",
        "content/posts/.env/x",
        "content/posts/missing/.env",
        "/../content/posts/en/a.md",
    ],
)
def test_every_denied_path_gets_the_same_answer(site, path):
    answer = site.call("read_file", path=path)
    assert answer["error"] == "ACCESS_DENIED"
    assert "content/posts" in answer["message"]
    assert answer == site.call("read_file", path="no/such/file")


@pytest.mark.parametrize("path", ["/content/posts/en/a.md", "./content//posts/x/../en/a.md"])
def test_other_spellings_of_an_allowed_path_work(site, path):
    assert site.ok("read_file", path=path)["path"] == "content/posts/en/a.md"


def test_secrets_are_unlisted_unsearchable_and_absent_from_builds(site):
    site.write("content/posts/en/control.md", post("Salary", "a-visible-marker"))
    assert listed(site, "content/posts/a/b") == []
    assert listed(site, "content") == ["content/posts"]
    assert "content/posts/en/Private" not in listed(site, "content/posts/en")
    assert site.error("list_files", path="content/posts/private") == "ACCESS_DENIED"
    found = site.ok("search_posts", query="salary")["matches"]
    assert [match["slug"] for match in found] == ["control"]
    run = site.build()["id"]
    assert (
        "a-visible-marker"
        in site.ok("read_preview", id=run, path="content/posts/en/control.md")["content"]
    )
    for path in SECRETS:
        assert site.error("read_preview", id=run, path=path) == "FILE_READ_FAILED"


def test_without_a_path_the_readable_paths_are_listed(site):
    assert site.ok("list_files")["entries"] == [
        {"path": "content/posts", "type": "directory", "size": None},
        {"path": "public/images", "type": "directory", "size": None},
    ]


@pytest.mark.parametrize(
    "target",
    [
        ".env",
        ".env.missing",
        "../../notes.md",
        "../../missing.md",
        "private/salary.md",
        "private/../en/a.md",
        "../../../../../../etc/passwd",
        "/etc/passwd",
        "/site/content/posts/.env",
        "{root}/.env",
        "link.md",
    ],
)
def test_a_link_to_a_denied_or_outside_file_is_refused(site, target):
    link = site.root / "content/posts/link.md"
    link.symlink_to(target.format(root=site.root))
    try:
        assert site.call("read_file", path="content/posts/link.md") == site.call(
            "read_file", path=".env"
        )
        assert "content/posts/link.md" not in listed(site, "content/posts")
    finally:
        link.unlink()


def test_a_link_to_an_allowed_file_works_and_no_other_reaches_a_build(site):
    links = site.root / "content/posts/links"
    links.mkdir()
    (links / "relative.txt").symlink_to("../en/a.md")
    (links / "absolute.txt").symlink_to(site.root / "content/posts/en/a.md")
    (links / "image.png").symlink_to("../../../public/images/dot.png")
    (links / "secret.txt").symlink_to("../.env")
    (links / "hidden").symlink_to("../private")
    (links / "loop").symlink_to(".")
    try:
        for name in ("relative.txt", "absolute.txt", "loop/relative.txt"):
            assert site.ok("read_file", path=f"content/posts/links/{name}")["content"] == post(
                "First"
            )
        assert site.ok("read_file", path="content/posts/links/image.png")["mimeType"] == "image/png"
        assert (
            site.error("read_file", path="content/posts/links/hidden/salary.md") == "ACCESS_DENIED"
        )
        copied = site.ok("read_preview", id=site.build()["id"], path="content/posts/links")
        names = [entry["path"].rpartition("/")[2] for entry in copied["entries"]]
        assert names == ["absolute.txt", "relative.txt"]
    finally:
        shutil.rmtree(links)


def test_a_link_swapped_in_during_the_read_leaks_nothing(site):
    directory, done = site.root / "content/posts/race", threading.Event()
    site.write("content/posts/race/file.txt", "harmless")

    def swap():
        while not done.is_set():
            (directory / "next").symlink_to("../.env")
            (directory / "next").replace(directory / "file.txt")
            site.write("content/posts/race/next", "harmless").replace(directory / "file.txt")

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        answers = [site.call("read_file", path="content/posts/race/file.txt") for _ in range(200)]
    finally:
        done.set()
        swapper.join()
        shutil.rmtree(directory)
    assert {answer.get("content") for answer in answers} == {"harmless", None}


@pytest.mark.parametrize(
    "name", [unicodedata.normalize("NFD", "güneş"), "Shot 9.41\u202fAM", "a\nb"]
)
def test_a_listed_name_reads_and_so_does_its_composed_form(site, name):
    site.write(f"public/images/{name}/{name}.txt", "found")
    (path,) = listed(site, f"public/images/{name}")
    assert site.ok("read_file", path=path)["content"] == "found"
    assert site.ok("read_file", path=unicodedata.normalize("NFC", path))["content"] == "found"


def test_pages_join_to_exactly_the_file(site):
    text = "a" + "ğ€😀\r\n" * 9000
    site.write("public/images/long.txt", text)
    pages, offset = [], 0
    while offset is not None:
        page = site.ok("read_file", path="public/images/long.txt", offset=offset)
        pages.append(page["content"])
        offset = page["nextOffset"]
    assert len(pages) > 3
    assert "".join(pages) == text
    for wrong in (2, 10**9):
        assert (
            site.error("read_file", path="public/images/long.txt", offset=wrong)
            == "INVALID_ARGUMENTS"
        )


def test_a_long_listing_comes_in_pages(site):
    names = {f"public/images/many/{number:03}.txt" for number in range(450)}
    for name in names:
        site.write(name, "")
    seen, cursor = [], None
    while True:
        page = site.ok("list_files", path="public/images/many", cursor=cursor)
        seen += [entry["path"] for entry in page["entries"]]
        if not (cursor := page["nextCursor"]):
            break
    assert seen == sorted(names)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_with_a_byte_order_mark_reads_like_any(site, encoding):
    site.write("public/images/marked.txt", "çay ☕".encode(encoding))
    assert site.ok("read_file", path="public/images/marked.txt")["content"] == "çay ☕"


def test_what_is_no_text_file_fails_with_its_cause(site):
    site.write("public/images/blob.bin", bytes(range(256)))
    site.write("public/images/empty.txt", "")
    with site.write("public/images/huge.txt", "").open("wb") as huge:
        huge.truncate(33 * 2**20)
    assert "neither text" in site.call("read_file", path="public/images/blob.bin")["message"]
    assert "a directory" in site.call("read_file", path="content/posts/en")["message"]
    assert site.error("read_file", path="content/posts/missing.md") == "FILE_READ_FAILED"
    assert site.error("read_file", path="public/images/huge.txt") == "TOO_LARGE"
    assert site.error("read_file", path="a\0b") == "INVALID_ARGUMENTS"
    assert site.ok("read_file", path="public/images/empty.txt")["content"] == ""


def test_a_fifo_or_socket_among_the_posts_hangs_nothing(site):
    os.mkfifo(site.root / "content/posts/en/pipe.md")
    with socket.socket(socket.AF_UNIX) as listener, chdir(site.root / "content/posts/en"):
        listener.bind("socket.md")
    for name in ("pipe.md", "socket.md"):
        assert site.error("read_file", path=f"content/posts/en/{name}") == "FILE_READ_FAILED"
    assert "a" in [found["slug"] for found in site.ok("get_post_list")["posts"]]
    assert built(site, "content/posts/en/a.md") == post("First")


def test_a_rename_or_a_replaced_directory_shows_in_the_next_call(make_site):
    policy = BLOG_POLICY.replace('"public/images"', '"about.md"') + NO_LIMITS
    policy += shell_build(
        "copy", "mkdir out; cp -r content *.md out", inputs=["content", "about.md"], output="out"
    )
    site = make_site(policy, {"content/posts/en/old.md": post(), "about.md": "one"})
    assert (site.ok("read_file", path="about.md")["content"], built(site, "about.md")) == (
        "one",
        "one",
    )

    site.write("about.new", "two").replace(site.root / "about.md")
    assert (site.ok("read_file", path="about.md")["content"], built(site, "about.md")) == (
        "two",
        "two",
    )

    shutil.rmtree(site.root / "content")
    site.write("content/posts/en/new.md", post("New"))
    assert [found["slug"] for found in site.ok("get_post_list")["posts"]] == ["new"]
    assert built(site, "content/posts/en/new.md") == post("New")


def test_a_missing_directory_is_never_made_and_is_picked_up_once_it_exists(make_site, tmp_path):
    (tmp_path / "a:b, c").mkdir()
    (tmp_path / "link").symlink_to("a:b, c")
    site = make_site('root = "link"\n' + BLOG_POLICY, root=tmp_path)
    assert site.ok("get_post_list")["total"] == 0
    assert site.error("read_file", path="public/images/x.txt") == "FILE_READ_FAILED"
    assert list((tmp_path / "link").iterdir()) == []
    site.write("link/public/images/x.txt", "here")
    assert site.ok("read_file", path="public/images/x.txt")["content"] == "here"


def test_reading_the_whole_root_still_hides_the_policy_and_the_metrics(make_site):
    files = {"a.txt": "visible", "logs/access.log": SECRET, "GİZLİ/x.txt": SECRET}
    policy = '[files]\nread = ["."]\ndeny = ["gizli"]\n[metrics]\naccess_logs = ["logs"]\n'
    site = make_site(policy, files)
    (site.root / "alias.toml").symlink_to("policy.toml")
    assert listed(site, "/") == ["a.txt"]
    for path in ("policy.toml", "POLICY.TOML", "alias.toml", "logs/access.log", "GİZLİ/x.txt"):
        assert site.error("read_file", path=path) == "ACCESS_DENIED"


def test_a_directory_above_an_allowed_one_that_becomes_a_link_needs_approval(make_site):
    site = make_site(BLOG_POLICY, {"content/posts/en/a.md": post()})
    site.ok("list_files")
    (site.root / "content").rename(site.root / "moved")
    (site.root / "content").symlink_to("moved")
    site.write("public/images/new.txt", "")  # The reader now has to start again.
    assert site.error("list_files") == "POLICY_NOT_APPROVED"
