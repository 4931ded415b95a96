import pytest

from fumehood_common.messages import reader
from fumehood_common.rules import PathRules
from fumehood_common.tree import Tree
from fumehood_guest.blog.service import Posts
from fumehood_guest.files.site import Site
from guest.answers import as_json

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
        return as_json(
            self.posts.page(reader.ListPosts(locale=locale, tag=tag, draft=draft, cursor=cursor))
        )

    def listed(self, field="slug", **filters):
        return [post[field] for post in self.page(**filters)["posts"]]

    def check(self, content, slug="new", locale="en", path=None, set_flag=False):
        request = reader.CheckDraft(
            locale=locale, slug=slug, content=content, path=path, set_flag=set_flag
        )
        return flat(as_json(self.posts.check_draft(request)))

    def check_edit(self, path, content):
        return flat(as_json(self.posts.check_edit(reader.CheckEdit(path=path, content=content))))

    def search(self, query, locale):
        return as_json(self.posts.search(reader.SearchPosts(query=query, locale=locale)))

    def duplicates(self, title, content, locale):
        request = reader.FindDuplicates(title=title, content=content, locale=locale)
        return as_json(self.posts.duplicates(request))


def flat(checked):
    return checked.pop("assessment") | checked


@pytest.fixture
def blog(tmp_path):
    return Blog(tmp_path)
