"""A site on a real NTFS volume, where a file answers to more names than its directory lists.

It needs root and FUSE. Run by scripts/test-ntfs.
"""

import os
import subprocess

import pytest

from harness import NO_LIMITS, SECRET, shell_build

POLICY = '[files]\nread = ["content"]\n' + shell_build("a", "cat content/*", inputs=["content"])


@pytest.fixture
def mount_ntfs(tmp_path):
    image, directory = tmp_path / "ntfs.img", tmp_path / "volume"
    directory.mkdir()
    with image.open("wb") as file:
        file.truncate(16 * 2**20)
    subprocess.run(["mkntfs", "--fast", "--force", image], check=True, capture_output=True)

    def mount(*driver):
        subprocess.run([*driver, image, directory], check=True)
        return directory

    yield mount
    subprocess.run(["umount", "--lazy", directory], check=True)


def test_a_short_name_reaches_no_denied_file(mount_ntfs, make_site):
    files = {"content/.env": SECRET, "content/a.txt": "visible", "content/OWN~1": "stored so"}
    # By default a short name counts as a second link, and the guard of hard links would refuse it.
    site = make_site(POLICY + NO_LIMITS, files, root=mount_ntfs("ntfs-3g", "-o", "posix_nlink"))
    os.setxattr(site.root / "content/.env", "system.ntfs_dos_name", b"ENV~1")
    (site.root / "content/link.txt").symlink_to("ENV~1")
    assert (site.root / "content/ENV~1").read_text() == SECRET
    assert site.ok("read_file", path="content/OWN~1")["content"] == "stored so"
    for path in ("content/ENV~1", "content/link.txt", "content/NONE~1"):
        assert site.call("read_file", path=path) == site.call("read_file", path="content/.env")
    assert site.cli("policy", "explain", "content/ENV~1").exit_code == 1
    assert site.build()["logTail"] == "stored sovisible"
    site.set_policy(POLICY.replace('["content"]', '["content/ENV~1"]') + NO_LIMITS, approve=False)
    assert site.error("read_file", path="content/ENV~1") == "POLICY_INVALID"


def test_where_letter_case_does_not_count_ignore_rules_do_not_heed_it(mount_ntfs, make_site):
    files = {".gitignore": "NOTES.txt", "content/notes.txt": SECRET, "content/a.txt": "visible"}
    site = make_site(POLICY, files, root=mount_ntfs("lowntfs-3g", "-o", "ignore_case"))
    assert (site.root / "content/Notes.TXT").read_text() == SECRET
    assert site.error("read_file", path="content/Notes.TXT") == "ACCESS_DENIED"
    assert site.build()["logTail"] == "visible"
