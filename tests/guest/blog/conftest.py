import pytest

from fumehood_common.rules import PathRules
from fumehood_common.tree import Tree
from fumehood_guest.blog.service import Posts
from fumehood_guest.files.site import Site

LOCALES = {"en": "content/en/{slug}.md", "tr": "content/tr/{slug}.md"}


class Blog:
    def __init__(self, root):
        self.root = root
        self.site = Site(Tree.below(str(root), PathRules({"content": "r"}, [])))
        self.configure()

    def configure(self, locales=LOCALES, flag=None):
        self.posts = Posts(self.site, locales, flag or {"draft": True})

    def write(self, name, content):
        path = self.root / "content" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def post(self, name, body="Text.", title="A title", **fields):
        lines = "".join(f"{key}: {value}\n" for key, value in {"title": title, **fields}.items())
        return self.write(name, f"---\n{lines}---\n{body}\n")

    def page(self, locale=None, tag=None, draft=None, cursor=None):
        return self.posts.page(locale, tag, draft, cursor)

    def listed(self, field="slug", **filters):
        return [post[field] for post in self.page(**filters)["posts"]]

    def check(self, content, slug="new", locale="en", path=None, set_flag=False):
        return self.posts.check_draft(locale, slug, content, path, set_flag)


@pytest.fixture
def blog(tmp_path):
    return Blog(tmp_path)
