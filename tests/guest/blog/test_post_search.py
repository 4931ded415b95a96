import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fumehood_common.paths import nfc
from fumehood_common.refusal import Refusal
from fumehood_guest.blog.search import index


def found(blog, query, locale=None):
    return [match["slug"] for match in blog.search(query, locale)["matches"]]


def prose(seed, count=300):
    chance = random.Random(seed)
    return " ".join("".join(chance.choices("abcdefghij", k=5)) for _ in range(count))


def relations(blog, title, content=None, locale=None):
    matches = blog.duplicates(title, content, locale)["matches"]
    return [(match["slug"], match["relation"]) for match in matches]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        *(("Isparta", query) for query in ("ISPARTA", "ısparta", "isparta")),
        *(("İstanbul'da", query) for query in ("İstanbul", "istanbul", "ISTANBUL")),
        *(("güvenlik", query) for query in ("guvenlik", "GÜVENLİK", "güvenliği")),
        ("gu\u0308venlig\u0306i", "güvenlik"),
        ("kitabı", "kitap"),
        ("kitaplarımızdan", "kitap"),
        ("caches", "caching"),
        ("静态网站生成器", "网站"),
        ("```\nread_file()\n```", "read_file"),
    ],
)
def test_search_ignores_case_accents_and_endings(blog, text, query):
    blog.post("tr/a.md", f"{prose(1)}\n{text}\n{prose(2)}")
    blog.post("tr/b.md", prose(3))
    (match,) = blog.search(query, None)["matches"]
    assert match["slug"] == "a"
    assert len(match["snippet"]) <= 240
    assert nfc(text.strip("`\n")) in match["snippet"]


def test_titles_rank_first_and_results_are_bounded(blog):
    for number in range(25):
        blog.post(f"en/{number}.md", "Some tea.")
    blog.post("tr/best.md", title="Tea")
    assert found(blog, "tea")[0] == "best"
    assert len(found(blog, "tea")) == 20
    assert found(blog, "tea unheardof", "tr") == ["best"]


def test_the_index_follows_files_and_drafts(blog, monkeypatch):
    monkeypatch.setattr(index, "MAX_STALE_ROWS", 2)
    for number in range(1, 6):
        file = blog.post("en/a.md", f"word{number}")
        assert (found(blog, f"word{number}"), found(blog, f"word{number - 1}")) == (["a"], [])
    blog.site.drafts["content/en/a.md"] = b"Edited."
    assert (found(blog, "edited"), found(blog, "word5")) == (["a"], [])
    blog.site.drafts.clear()
    assert (found(blog, "edited"), found(blog, "word5")) == ([], ["a"])
    file.unlink()
    assert found(blog, "word5") == []


def test_a_full_index_refuses_searches_but_not_drafts(blog, monkeypatch):
    blog.post("en/a.md", prose(1, 50_000))
    assert found(blog, "title") == ["a"]
    monkeypatch.setattr(index, "MAX_BYTES", 256 * 1024)
    blog.configure()
    with pytest.raises(Refusal, match="index of over"):
        found(blog, "title")
    assert "not looked for" in blog.check("---\ntitle: A\n---\n")["warnings"][0]


@settings(
    derandomize=True,
    max_examples=100,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.sampled_from([*'"*():^-+{}\0 \ud800', "NEAR", "OR"]) | st.text(max_size=3)))
def test_no_query_is_syntax(blog, pieces):
    blog.post("en/a.md", title="Tea")
    query = "tea " + "".join(pieces)
    assert found(blog, query) == ["a"]
    assert relations(blog, query, query) in ([], [("a", "related")])


@pytest.fixture
def library(blog):
    for number, title in enumerate(["Brewing green tea", "How to mend a bicycle", "Night trains"]):
        blog.post(f"en/{number}.md", prose(number), title=title)
    return blog


def test_copy_overlap_and_related_are_told_apart(library):
    edited = " ".join("new" if n % 25 == 0 else w for n, w in enumerate(prose(0).split()))
    half = f"{prose(0, 150)} {prose(9, 150)}"
    assert relations(library, "Other", edited.upper()) == [("0", "copy")]
    assert relations(library, "Night trains", half) == [("0", "overlap"), ("2", "related")]
    assert relations(library, "How to brew green tea", prose(9)) == [("0", "related")]
    assert relations(library, "How to bake bread", prose(9)) == []
    (match,) = library.duplicates("Other", half, None)["matches"]
    assert match["sharedShare"] == 0.5
    assert prose(0, 5) in match["evidence"]


def test_a_title_alone(library):
    (match,) = library.duplicates("NIGHT TRAINS", None, None)["matches"]
    assert (match["sharedShare"], match["evidence"]) == (None, "It has the same title.")


def test_a_shared_template_is_no_overlap(blog):
    blog.post("en/0.md", f"{prose(99)} {prose(0)}")
    assert relations(blog, "Other", f"{prose(99)} {prose(9)}") == [("0", "overlap")]
    for number in range(1, 4):
        blog.post(f"en/{number}.md", f"{prose(99)} {prose(number)}")
    matches = relations(blog, "Other", f"{prose(99)} {prose(9)}")
    assert {relation for _, relation in matches} == {"related"}


def test_a_translation_is_not_a_duplicate(blog):
    code = f'\n```\n{prose(7, 900)}\n```\n<img alt="{prose(8)}">\n'
    blog.post("en/a.md", prose(1) + code, title="Docker Compose")
    blog.post("tr/a.md", prose(2) + code, title="Docker Compose")
    matches = blog.duplicates("Docker Compose", prose(2) + code, None)["matches"]
    assert [(match["locale"], match["relation"]) for match in matches] == [("tr", "copy")]
    assert relations(blog, "Başka", prose(2) + code, "en") == []


def test_a_draft_is_similar_to_others_but_not_to_itself(library):
    content = f"---\ntitle: Other\n---\n{prose(1)}"
    library.site.drafts["content/en/new.md"] = content.encode()
    assert [match["slug"] for match in library.check(content)["similar"]] == ["1"]
    assert library.check(content, locale="tr")["similar"] == []
