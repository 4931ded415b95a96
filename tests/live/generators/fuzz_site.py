"""A site that is judged by Fumehood's checks and built by its real generator, in a container."""

import json
import os
import re
import shutil
import tomllib
from contextlib import contextmanager
from html.parser import HTMLParser
from typing import NamedTuple

from fumehood.core.bundle import image_tag
from fumehood.core.policy.model import Policy
from fumehood_common.messages.reader import CheckDraft
from fumehood_common.refusal import Refusal
from fumehood_common.rules import PathRules
from fumehood_common.tree import Tree
from fumehood_guest.blog.places import Places
from fumehood_guest.blog.service import Posts
from fumehood_guest.files.site import Site
from harness import engine

WORK_DIRECTORY = "/tmp/site"  # Where `prepare` ran; a virtual environment works nowhere else.


class Build(NamedTuple):
    exit_code: int
    log: str
    files: dict[str, bytes]


class _ScriptFinder(HTMLParser):
    found = None

    def handle_starttag(self, tag, attributes):
        for name, value in attributes:
            link = re.sub(r"[\0- ]", "", value or "").lower() if name in ("href", "src") else ""
            if name.startswith("on") or link.startswith("javascript:"):
                self.found = self.get_starttag_text()
        if tag == "script":
            self.found = self.get_starttag_text()


def live_script(page):
    finder = _ScriptFinder()
    finder.feed(page.decode(errors="replace"))
    return finder.found


class _PostsWithoutSearch(Posts):
    """The search for similar posts decides nothing, and would take most of the time."""

    def _similar(self, title, content, eligible):
        return []


class FuzzSite:
    def __init__(self, site, case, scratch):
        """`site` has been through `init` and `setup`."""
        self.case = case
        self._root, self._output = scratch / "site", scratch / "out"
        policy = tomllib.loads((site.root / "policy.toml").read_text("utf-8"))
        ((self._locale, pattern),) = policy["posts"]["locales"].items()
        self._locales = {self._locale: case.get("pattern", pattern)}
        ((name, build),) = policy["builds"].items()
        self._image = image_tag(build["image"])
        prepared = site.project.prepared
        self._volumes = json.loads(prepared.read_text())[name][2] if prepared.exists() else {}
        shutil.copytree(site.root, self._root)
        self._tree = Tree.below(str(self._root), PathRules({"": "fuzz"}, []))
        flag = policy["posts"]["draft_flag"]
        takes_new_tags = Policy.model_validate(policy).takes_new_tags
        self._posts = _PostsWithoutSearch(Site(self._tree), self._locales, flag, takes_new_tags)
        self.baseline = self.build({})
        assert self.baseline.exit_code == 0, self.baseline.log

    def path(self, slug, day=None):
        return Places(self._locales).new_path(self._locale, slug, day or "2020-03-15")

    def written_at_once(self, drafts):
        """What automatic acceptance writes. Each draft is judged with the earlier ones on disk."""
        files = {}
        with self._with_files({}) as write:
            for draft in drafts:
                if (checked := self._check(draft, set_flag=True)) and not checked.obstacles:
                    path = self.path(draft.slug, checked.day)
                    files[path] = checked.flagged
                    write(path, checked.flagged)
        return files

    def unmarked(self, drafts):
        checked = ((draft, self._check(draft, set_flag=False)) for draft in drafts)
        return {
            self.path(draft.slug): draft.text
            for draft, result in checked
            if result and not result.assessment.code_lines
        }

    def build(self, files):
        shutil.rmtree(self._output, ignore_errors=True)
        self._output.mkdir()
        binds = [f"{self._root}:{WORK_DIRECTORY}", f"{self._output}:/out"]
        for path, volume in self._volumes.items():
            (self._root / path).mkdir(exist_ok=True)
            binds.append(f"{volume}:{WORK_DIRECTORY}/{path}:ro")
        with self._with_files(files), engine() as client:
            container = client.create_container(
                self._image,
                self.case["command"],
                user=f"{os.getuid()}:{os.getgid()}",
                working_dir=WORK_DIRECTORY,
                environment={"HOME": "/tmp", "LANG": "C.UTF-8", "COLUMNS": "300"},
                host_config=client.create_host_config(binds=binds, network_mode="none"),
            )
            try:
                client.start(container)
                exit_code = client.wait(container, timeout=600)["StatusCode"]
                log = client.logs(container).decode(errors="replace")
            finally:
                client.remove_container(container, force=True)
        pages = (file for file in self._output.rglob("*") if file.is_file())
        output = {str(file.relative_to(self._output)): file.read_bytes() for file in pages}
        return Build(exit_code, log, output)

    def _check(self, draft, set_flag):
        """None if the draft is refused."""
        request = CheckDraft(
            locale=self._locale, slug=draft.slug, content=draft.text, path=None, set_flag=set_flag
        )
        try:
            checked = self._posts.check_draft(request)
        except Refusal:
            return None
        return None if checked.holders else checked

    @contextmanager
    def _with_files(self, files):
        made = []

        def write(path, text):
            file = self._root / path
            if not file.parent.exists():
                file.parent.mkdir()
                made.append(file.parent)
            with file.open("xb") as opened:
                opened.write(text.encode())
            made.append(file)

        try:
            for path, text in files.items():
                write(path, text)
            yield write
        finally:
            for path in reversed(made):
                path.rmdir() if path.is_dir() else path.unlink()
