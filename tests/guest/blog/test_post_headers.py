import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood_common.refusal import Refusal
from fumehood_guest.blog.header.flag import is_draft, with_flag
from fumehood_guest.blog.header.parser import header_lines, parse, without_fields
from fumehood_guest.blog.marks.code_lines import listed, mark
from fumehood_guest.blog.places import Places
from fumehood_guest.blog.post import describe

HEADERS = {
    "yaml": "---\ntitle: Çay --- 1\ndate: 2026-03-15\nDraft: false\ntags:\n- a\n- b\n---\n",
    "toml": '+++\ntitle = "Çay --- 1"\ndate = 2026-03-15\nDraft=false\ntags=[\n"a", "b"]\n+++\n',
    "json": '{\n"title": "Çay --- 1",\n"date": "2026-03-15",\n"tags":["a","b"],\n"Draft":false}\n',
    "---json": '---json\n{"Draft":0,"title":"Çay --- 1","date":"2026-03-15","tags":"a,b"}\n---\n',
    "pelican": "Title: Çay --- 1\nDraft: false\nDate: 2026-03-15\nTags: a, b\n",
    "rest": "Çay --- 1\n#########\n\n:date: 2026-03-15\n:draft: false\n:tags: a,\n  b\n",
}
BODY = "\nFirst.\n\n---\n\ndraft: false\n"
SAVINGS = {
    "plain": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n \n" + text,
    "trailing spaces": lambda text: text.replace("\n", " \n").replace("\n \n", "\n\n"),
}
every_header = pytest.mark.parametrize("header", HEADERS.values(), ids=HEADERS)
every_saving = pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)


@every_header
@every_saving
def test_every_way_of_saving_gives_the_same_post(blog, header, save):
    blog.write("en/tea.md", save(header + BODY))
    page = blog.page()
    assert page["problems"] == []
    assert page["posts"] == [
        {
            "slug": "tea",
            "locale": "en",
            "title": "Çay --- 1",
            "date": "2026-03-15",
            "tags": ["a", "b"],
            "draft": False,
            "path": "content/en/tea.md",
        }
    ]


@every_header
@every_saving
def test_the_flag_overrides_a_contrary_value(blog, header, save):
    content = save(header + BODY)
    assert blog.check(content)["flagged"] is None
    flagged = blog.check(content, set_flag=True)["flagged"]
    assert flagged.endswith(content[content.index("First.") :])
    assert flagged[0] not in "\ufeff\n"
    blog.write("en/new.md", flagged)
    assert blog.page()["problems"] == []
    assert (blog.listed("draft"), blog.listed("tags")) == ([True], [["a", "b"]])


@every_header
@pytest.mark.parametrize("names", [["draft"], ["TAGS", "draft"]])
def test_removing_fields_keeps_the_body_on_its_lines(header, names):
    text = header + BODY
    result = without_fields(text, names)
    assert parse(result).fields.keys() == {"title", "date", "tags"} - {names[0].lower()}
    assert result.split("\n").index("First.") == text.split("\n").index("First.")
    assert header_lines(text) == header.count("\n")


def test_only_top_level_fields_are_removed():
    text = '+++\nnote = """\ndraft = true\n"""\ndraft = true\n[params]\ndraft = true\n+++\n'
    assert without_fields(text, ["draft"]) == text.replace('"""\ndraft = true\n[', '"""\n\n[')
    text = "---\nnote: |\n  draft: true\ndraft: true # why\n# kept\n---\n"
    assert without_fields(text, ["draft"]) == text.replace("draft: true # why", "")


@pytest.mark.parametrize("text", ["", "Note: prose\n", "# Title\n", "---\nnever closed\n"])
def test_text_without_a_header_is_left_alone(text):
    assert (header_lines(text), without_fields(text, ["note"])) == (0, text)


@pytest.mark.parametrize(
    ("flag", "line"),
    [({"published": False}, "published: false"), ({"Status": "draft"}, "Status: draft")],
)
def test_other_generators_flags_are_set_as_they_spell_them(flag, line):
    text = "---\ntitle: A\n---\n"
    assert with_flag(text, parse(text), flag) == f"---\n{line}\ntitle: A\n---\n"


@pytest.mark.parametrize("fields", ["{title: A}", "  title: A", "draft: &a no\ntitle: *a"])
def test_a_flag_that_cannot_be_proven_is_refused(blog, fields):
    assert blog.check(f"---\n{fields}\n---\n")["title"]
    with pytest.raises(Refusal, match="flag cannot be set"):
        blog.check(f"---\n{fields}\n---\n", set_flag=True)


def test_scalars_stay_as_typed(blog):
    blog.configure({"en": "content/{slug}.md", "no": "content/{slug}.md"})
    blog.post("a.md", title="1.10", lang="no", tags="a, b")
    (post,) = blog.page()["posts"]
    assert (post["title"], post["locale"], post["tags"]) == ("1.10", "no", ["a", "b"])


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("content", "line", "field", "cause"),
    [
        ("Just text.", 1, None, "no header"),
        ("---\ndate: 2026-03-15\n---\n", None, "title", "needs a title"),
        ("---\ntitle: [a]\n---\n", 2, "title", "needs a title"),
        ("---\ntitle: A\n", 1, None, "no closing"),
        ("\n---\ntitle: A\nnote: a: b\n---\n", 4, None, "broken"),
        ('---\ntitle: "A\nnote: b\n---\n', 2, None, "broken"),
        ("---\n- a\n---\n", 2, None, "name: value"),
        ('+++\ntitle = "A"\nnote = b\n+++\n', 3, None, "broken"),
        ('{\n"title": "A"\n"note": 1}\n', 3, None, "broken"),
        ("---\ntitle: A\ndate: 2026-02-30\n---\n", 3, "date", "exists"),
        ("---\ntitle: A\npubDate: 03/04/2026\n---\n", 3, "pubDate", "ambiguous"),
        ("---js\n{title: 'A'}\n---\n", 1, None, "run as code"),
        ("--- JavaScript\n{title: 'A'}\n---\n", 1, None, "run as code"),
        ("---\ntitle: !!python/object/apply:str [a]\n---\n", 2, None, "tag"),
        ("---\ntitle: A\nb: !ruby/object:Set {}\n---\n", 3, None, "tag"),
        (f"---\ntitle: A\n{LAUGHS}---\n", 7, None, "10000 values"),
        ("---\ntitle: A\nb: &b [*b]\n---\n", 3, None, "anchor"),
        ("---\ntitle: " + "[" * 30_000 + "\n---\n", 2, None, "16 levels"),
        ("+++\n" + "a." * 30_000 + "a = 1\n+++\n", 2, None, "16 levels"),
        ('{"a":' + "[" * 30_000, None, None, "16 levels"),
        ("---\ntitle: " + "a" * 70_000 + "\n---\n", None, None, "65536"),
        ("---\ntitle: A\ntitle: B\n---\n", 3, "title", "twice"),
        ("Title: A\ndraft: true\nDraft: false\n", 3, "Draft", "twice"),
        ('{"title": "A", "title": "B"}', None, "title", "twice"),
        ('+++\ntitle = "A"\ntitle = "B"\n+++\n', 3, None, "twice"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_header_is_refused_at_once_with_its_place(blog, content, line, field, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        blog.check(content)
    assert refusal.value.code == "INVALID_FRONT_MATTER"
    assert refusal.value.details == {"line": line, "field": field}


def test_modest_aliases_and_plain_tags_are_accepted(blog):
    assert blog.check("---\nname: &n !!str 12\ntitle: *n\n---\n")["title"] == "12"


def test_the_header_module_loads_no_third_party_library_but_yaml():
    unwanted = "{'babel', 'bs4', 'dateutil'} & set(sys.modules)"
    code = f"import sys, fumehood_guest.blog.header.parser; print({unwanted})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


PIECES = [*"\n\r\t :-=#[]{},\"'&*!|>?.\\\0\x85\u2028\ufeff\ud800İ", "---", "+++", "title", "draft"]
PIECES += ["date: ", "2026", "&a ", "*a", "\n  ", '"""', "[x]\n", "\n...\n", "%YAML 1.1\n"]


@st.composite
def damaged_posts(draw):
    text = draw(st.sampled_from(list(HEADERS.values()))) + BODY
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(st.sampled_from(PIECES)) + text[at + draw(st.integers(0, 3)) :]
    return text


@settings(derandomize=True, max_examples=600, deadline=None, database=None)
@given(damaged_posts())
def test_a_damaged_header_is_read_or_refused(text):
    assert describe("a.md", text, Places({"en": "{slug}.md"}), {}).slug == "a"
    assert without_fields(text, ["draft"]).count("\n") == text.count("\n")
    try:
        if header := parse(text):
            assert all(found.line >= 1 for found in listed(mark(text, header, "a.md").kinds))
            assert is_draft(parse(with_flag(text, header, {"draft": True})), {})
    except Refusal as refusal:
        assert refusal.code == "INVALID_FRONT_MATTER"
