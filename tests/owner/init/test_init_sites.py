import json

import pytest

from fumehood.core.approval import PolicyInForce
from fumehood.owner.init.generator import generators
from harness import REPOSITORY

HUGO = {"hugo.toml": 'baseURL = "/"\n'}


def package(**dependencies):
    return {"package.json": json.dumps({"dependencies": dependencies})}


ELEVENTY = package(**{"@11ty/eleventy": "3"})
SITES = {
    "hugo": (HUGO, "content/posts/a.md", "content/posts/{slug}.md", "public"),
    "jekyll": ({"_config.yml": ""}, "_posts/2026-01-01-a.md", "_posts/{date}-{slug}.md", "_site"),
    "eleventy": (
        ELEVENTY | {".eleventy.js": 'return { dir: { input: "./src", output: "public" } }'},
        "src/blog/a.md",
        "src/blog/{slug}.md",
        "public",
    ),
    "astro": (
        package(astro="5") | {"astro.config.mjs": ""},
        "src/content/blog/a.mdx",
        "src/content/blog/{slug}.mdx",
        "dist",
    ),
    "nextjs": (package(next="15"), "_posts/a.md", "_posts/{slug}.md", ".next"),
    "mkdocs": ({"mkdocs.yml": "docs_dir: manual\n"}, "manual/a.md", "manual/{slug}.md", "site"),
    "pelican": ({"pelicanconf.py": "PATH = 'text'\n"}, "text/a.rst", "text/{slug}.rst", "output"),
}


def test_every_generator_has_a_site_here():
    assert SITES.keys() == generators().keys()


@pytest.mark.parametrize("name", SITES)
def test_site_gets_a_tight_policy_that_is_in_force(repository, name):
    files, post, pattern, output = SITES[name]
    unwanted = [f"{output}/index.html", ".git/config", ".env", "node_modules/a/b.js", "notes/a.txt"]
    site = repository(files, post, *unwanted)
    assert site.proposed()["posts"]["locales"] == {"en": pattern}
    grants = PolicyInForce(site.project).get()
    assert grants.reads.rules.judge(post).allowed
    seen = grants.inputs["preview"].rules
    assert [path for path in (*files, post) if not seen.judge(path).allowed] == []
    assert [path for path in (*unwanted, "policy.toml") if seen.judge(path).allowed] == []
    assert not any(grants.reads.rules.judge(path).allowed for path in files)
    assert generators()[name].name in site.said
    assert all(path in site.said for path in grants.policy.builds["preview"].inputs)
    assert "fumehood setup" in site.said
    assert [record["tool"] for record in site.audit("--all")] == ["init"]


@pytest.mark.parametrize(
    ("config", "posts", "expected"),
    [
        ("", [], {"en": "posts/{slug}.md"}),
        ("", ["notes/a.md", "notes/b.md", "about/a.md"], {"en": "notes/{slug}.md"}),
        ("", ["post/a/index.md", "post/b/index.md"], {"en": "post/{slug}/index.md"}),
        ("", ["posts/2026-01-02-a.md"], {"en": "posts/{date}-{slug}.md"}),
        ("", ["posts/ts/a.md", "posts/cs/a.md", "posts/a.sh.md"], {"en": "posts/{slug}.md"}),
        (
            "",
            ["posts/en/a.md", "posts/it/a.md", "posts/pt-BR/a.md"],
            {name: f"posts/{name}/{{slug}}.md" for name in ("en", "it", "pt-BR")},
        ),
        (
            "",
            ["english/blog/a.md", "turkish/blog/a.md"],
            {"en": "english/blog/{slug}.md", "tr": "turkish/blog/{slug}.md"},
        ),
        (
            "",
            ["posts/a.md", "de/posts/a.md"],
            {"en": "posts/{slug}.md", "de": "de/posts/{slug}.md"},
        ),
        (
            'defaultContentLanguage = "tr"',
            ["posts/a.md", "posts/a.en.md"],
            {"tr": "posts/{slug}.md", "en": "posts/{slug}.en.md"},
        ),
        (
            "",
            ["posts/a/index.en.md", "posts/a/index.tr.md"],
            {"en": "posts/{slug}/index.en.md", "tr": "posts/{slug}/index.tr.md"},
        ),
        (
            "[languages.en]\n[languages.fr]\n[params]\n# [languages.de]",
            ["posts/a.md"],
            {"en": "posts/{slug}.md", "fr": "posts/{slug}.fr.md"},
        ),
        (
            "[languages.en]\ncontentDir = 'content/a'\n[languages.tr]\ncontentDir = 'content/b'",
            ["a/posts/a.md"],
            {"en": "a/posts/{slug}.md", "tr": "b/posts/{slug}.md"},
        ),
    ],
)
def test_new_posts_go_where_the_others_are(repository, config, posts, expected):
    site = repository({"hugo.toml": config + "\n"}, *(f"content/{post}" for post in posts))
    locales = site.proposed()["posts"]["locales"]
    assert list(locales.items()) == [(name, f"content/{to}") for name, to in expected.items()]


def test_locales_come_from_a_yaml_configuration_saved_on_windows(repository):
    lines = ["\ufeffbaseURL: /", "languages:", "  de:", "    weight: 1", "    contentDir: eins"]
    config = "\r\n".join([*lines, "  fr:", "    contentDir: deux", ""])
    policy = repository({"config.yaml": config}, "eins/posts/a.md", "deux/about.md").proposed()
    assert policy["posts"]["locales"] == {
        "de": "eins/posts/{slug}.md",
        "fr": "deux/posts/{slug}.md",
    }
    assert policy["builds"]["preview"]["inputs"] == ["config.yaml", "deux", "eins"]


@pytest.mark.parametrize(
    ("lock", "text", "start"),
    [
        ("package-lock.json", "{}", "npm ci --ignore-scripts"),
        ("pnpm-lock.yaml", "", "pnpm install --frozen-lockfile --ignore-scripts"),
        ("yarn.lock", "# yarn lockfile v1", "yarn install --frozen-lockfile --ignore-scripts"),
        ("yarn.lock", "__metadata:\n", "yarn install --mode=skip-build"),
    ],
)
def test_lock_file_chooses_the_package_manager(repository, lock, text, start):
    policy = repository(ELEVENTY | {lock: text}, ".npmrc").proposed()
    step = policy["builds"]["preview"]["prepare"]
    assert " ".join(step["command"]).startswith(start)
    assert step["inputs"] == ["package.json", lock]


@pytest.mark.parametrize(("gem", "bundles"), [("jekyll-feed", False), ("jekyll-scholar", True)])
def test_bundler_runs_only_for_a_gem_that_the_image_lacks(repository, gem, bundles):
    build = repository({"Gemfile": f'gem "jekyll"\n  gem "{gem}"\n'}).proposed()["builds"][
        "preview"
    ]
    assert ("prepare" in build, build["command"][0] == "bundle") == (bundles, bundles)


@pytest.mark.parametrize(
    ("files", "told", "key"),
    [
        ({"hugo.toml": "enableGitInfo = true\n"}, "Git info is switched off", "env"),
        (
            package(next="15") | {"app/layout.js": 'import { Inter } from "next/font/google"'},
            "Google fonts are replaced",
            "stand_ins",
        ),
    ],
)
def test_owner_is_told_what_was_switched_off(repository, files, told, key):
    site = repository(files)
    assert site.proposed()["builds"]["preview"][key]
    assert told in site.said
    assert f"# {told}" in (site.root / "policy.toml").read_text()


@pytest.mark.parametrize(
    ("code", "flag"), [("if (data.draft) return false", {"draft": True}), ("", None)]
)
def test_draft_flag_is_named_only_if_the_site_reads_it(repository, code, flag):
    policy = repository(ELEVENTY | {"eleventy.config.js": code}).proposed()
    assert policy["posts"].get("draft_flag") == flag
    assert policy["builds"]["preview"].get("clear_draft_flag", False) == bool(flag)


def test_lighthouse_output_becomes_metrics(repository):
    site = repository(HUGO, ".lighthouseci/lhr-1.json", "home.report.json")
    assert site.proposed()["metrics"] == {"pagespeed": [".lighthouseci", "home.report.json"]}


def test_other_repository_gets_a_policy_whose_example_build_is_valid(repository):
    site = repository({}, "README.md", "docs/a.md", "src/main.c")
    policy = site.proposed()
    assert policy["files"]["read"] == ["README.md", "docs"]
    assert policy.keys() == {"version", "files"}
    text, heading, example = (site.root / "policy.toml").read_text().partition("# [builds")
    site.set_policy(text + f"\n{heading}{example}".replace("\n# ", "\n"))
    assert PolicyInForce(site.project).get().policy.default_build == "preview"


def test_two_generators_need_a_choice(repository):
    site = repository(HUGO | {"mkdocs.yml": ""})
    assert "--generator hugo or mkdocs" in site.init().stderr
    assert not (site.root / "policy.toml").exists()
    assert site.init("--generator", "nope").exit_code == 2
    assert "MkDocs" in site.init("--generator", "mkdocs").stdout


def test_policy_may_lie_outside_the_site(repository):
    site = repository(HUGO)
    assert "fumehood setup --policy ../blog.toml" in site.init("--policy", "../blog.toml").stdout
    assert 'root = "site"' in (site.root.parent / "blog.toml").read_text()


def test_documented_generator_needs_only_its_file(repository, tmp_path, monkeypatch):
    page = (REPOSITORY / "docs/generators.md").read_text("utf-8")
    (tmp_path / "quill.toml").write_text(page.rpartition("```toml")[2].partition("```")[0])
    monkeypatch.setattr("fumehood.owner.init.generator.GENERATORS", tmp_path)
    build = repository({}, "quill.toml", "content/posts/a.md").proposed()["builds"]["preview"]
    assert (build["inputs"], build["output"]) == (["content", "quill.toml"], "dist")


@pytest.mark.parametrize(("count", "directory"), [(2, "content/posts"), (12, "content")])
def test_many_files_at_the_top_of_the_content_are_the_posts(repository, count, directory):
    site = repository(HUGO, *(f"content/page-{number}.md" for number in range(count)))
    assert site.proposed()["posts"]["locales"] == {"en": directory + "/{slug}.md"}


def test_what_git_ignores_is_not_taken_by_a_wildcard(repository):
    files = {"_config.yml": "", ".gitignore": "_private/\r\nNOTES.md\nassets\n"}
    site = repository(files, "_private/pay.md", "NOTES.md", "about.md", "assets/a.css")
    inputs = set(site.proposed()["builds"]["preview"]["inputs"])
    assert inputs == {"_config.yml", "_posts", "about.md", "assets"}
