"""The policy report in headless Chromium. Run it by its path: plain `scripts/test` skips it."""

import os
import re
import shutil
import subprocess

import pytest
from bs4 import BeautifulSoup

from harness import BLOG_POLICY, shell_build

HOSTILE = [
    "<img src=x onerror=\"document.title='ran'\">.md",
    "\"'><script>document.title='ran'",
    "<!--<style>*{display:none}",
    "{{ 7 * 7 }}&amp;.md",
]
SCRIPT = "<script>document.title = 'ran'</script>"
CSP = re.compile(r'<meta http-equiv="Content-Security-Policy"[^>]*>')
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
--disable-background-networking --disable-component-update --window-size=1200,900"""


@pytest.fixture
def browse(tmp_path):
    names = ("chromium", "chromium-browser", "google-chrome")
    browser = next(filter(None, map(shutil.which, names)), None)
    assert browser, "Chromium is not on PATH"

    def document(html):
        (tmp_path / "page.html").write_text(html, "utf-8")
        command = [browser, *FLAGS.split(), f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []
        command += [(tmp_path / "page.html").as_uri()]
        done = subprocess.run(command, capture_output=True, check=True, timeout=120)
        return BeautifulSoup(done.stdout, "html.parser")

    return document


def report(site):
    return site.cli("policy", "report", "--output", "-").stdout


def test_hostile_names_stay_text(make_site, browse):
    names = [*HOSTILE, "gnp.\u202edm", "two\nlines", os.fsdecode(b"\xff.md")]
    files = {f"content/posts/{name}/{name}": "" for name in names}
    files |= {
        "layouts/a.html": "",
        "content/posts/.env": "",
        "notes/a.md": "",
        "layouts/<b>.sql": "",
    }
    site = make_site(BLOG_POLICY + shell_build("a", SCRIPT, inputs=["layouts"]), files)
    site.call("read_file", path=SCRIPT)
    site.call("<iframe>")
    page = browse(report(site))
    assert page.title.text.startswith("Policy report")
    assert not page.select("script, img, iframe, [src], [href], #findings b")
    assert len(page.select("style")) == 1

    def shown(exposure):
        return {entry.contents[0] for entry in page.select(f".tree p.{exposure}")}

    assert shown("read") == {*HOSTILE, r"gnp.\u202edm", r"two\nlines", r"\udcff.md"}
    assert (shown("build"), shown("denied")) == ({"a.html", "<b>.sql"}, {".env"})
    assert shown("hidden") == {"notes", "policy.toml"}
    assert SCRIPT in page.select_one("#refusals").text
    assert "layouts/<b>.sql" in page.select_one("#findings").text


def test_the_page_could_run_no_script(make_site, browse):
    html = report(make_site(BLOG_POLICY)) + SCRIPT
    assert browse(html).title.text != "ran"
    assert browse(CSP.sub("", html)).title.text == "ran"


def test_only_a_part_of_fifty_thousand_files_is_laid_out(make_site, browse):
    site = make_site(BLOG_POLICY, {"content/posts/0.md": ""})
    for number in range(50_000):
        (site.root / f"content/posts/{number}.md").touch()
    measure = """<script>
      const files = [...document.querySelectorAll(".tree p.read")];
      for (let above = files[0]; above; above = above.parentElement) above.open = true;
      document.title = [files.length, files.filter(file => file.checkVisibility()).length];
      document.body.remove();
    </script>"""
    assert browse(CSP.sub("", report(site)) + measure).title.text == "50000,500"
