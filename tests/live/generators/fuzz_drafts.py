"""Makes drafts for the fuzz: ordinary ones, with a few odd parts that parsers disagree on."""

import json
from random import Random
from typing import NamedTuple

MARKER = r"fuzzmarker\d+x"
PAYLOADS = [
    *("<script>alert(1)</script>", "<script>alert(1)</script>", "<img src=x onerror=alert(1)>"),
    *("[a](javascript:alert(1))", "[ref]: javascript:alert(1)", '[a](/b){: onclick="alert(1)"}'),
]
PROSE = [
    *("Copper kettles boil.", "Çay güzel, 3 < 4.", "See [this][ref] and [that](/about/)."),
    *("- one\n- two", "1. one", "> Quoted", "a | b\n--|--\n1 | 2", "Term\n: Meaning", "*a* __b__"),
    *("![a](/a.png)", "Note[^1]\n\n[^1]: A note.", "<!--more-->", "---", "# Tea", "a\\"),
    "می\u200cخواهم \U0001f469\u200d\U0001f4bb",
]
ODD_TEXT = [
    *("`", "``", "```", "~~~", "````", "\\", "$$", "$", "|", "[", "]", "]: a", "](", ")", '"', "'"),
    *(" ", "    ", "\t", "\xa0", "\n", "\n", "\n\n", "\n\n", " \n", "\r\n", "- ", "> ", "1. "),
    *("<!--more-->", "<!-- more -->", "---", "===", "# ", "^", "*", "_", "[^1]: ", "*[a]: "),
    *("[ref]: ", "[ref]: /a ", "http://a.test/", "<http://a.test/", ">", "&#96;", "&#99999999999;"),
    *("\\(", "\\[", "+++", "# more", "[TOC]", "<![", "<?", "[a](|filename|//[)", "~~", "\u3000"),
    *(": ", "![", "][", "][ref]", "](/a)", "[a][ref] ", "<!--more-->```", "[^"),
]
DEEP = ["- " * 400 + "a", "> " * 400 + "a", "[" * 300 + "a" + "](/b)" * 300, "*a _b " * 200]
DEEP += ["".join(f"{'    ' * depth}- a\n" for depth in range(300)), "- > " * 5 + "a"]
LANGUAGES = ["", "", "html", "js", "text", "c++", "nope", "goat", "html ", " html", ".a", "#a", "-"]

WORDS = ["Tea", "Green tea", "Çay", "It's late", "C# & F#", "10 cups", "a --- b", "Hot chai", "茶"]
WORDS += [".NET tips", "¿Qué?", "“Done” is", "🎉 Out", "(Not) tea", "$5 tea"]
PUBLISHED_TAGS = ["tea", "Green tea"]
ODD_VALUES = [
    *("true", "no", "null", "~", "1.10", "123", "0x1F", "1e3", "10:30", ":sym", "2020-01-01", "="),
    *("[a, b]", "[]", "[1]", "[[a]]", "[a: b]", "[a,]", "{}", "&a b", "*a", "!!str a", "|", ">"),
    *("a: b", "a #b", "a:b", "- a", "?", "???", "...", "''", '""', "'a''b'", '"a\\"b"', '"\\x00"'),
    *('"\\ud800"', "a\tb", "a\x85b", "a\\", "%a", "@a", "index", "..", "a/b", "a/../../b", "a, b"),
    *("x" * 300, "茶" * 90, "__proto__", "constructor", "all", "é", "ⅷ", "a;b,", "&amp;", ""),
    *(".inf", ".NaN", ".5", ".e3", "._", "<<", "٣", "\xa0a", "(", "+1", "$"),
    *('a" onload="alert(1)', '"\\u003cscript>alert(1)\\u003c/script>"', "`<script>a</script>`"),
]
DATES = ["2020-03-15", "2020-03-15T09:30:00Z", "2020-03-15T23:30:00+03:00", "2020-03-15T09:30:00"]
ODD_DATES = [
    *("15 Mart 2026", "Mar 15 2020", "2020-3-5", "2020-02-30", "2020-03-15 09:30", "0001-01-01"),
    *("2020-03-15 09:30:00", "2020-03-15 09:30:00 +0300", '"2020-03-15"', "'2020-03-15 09:30:00'"),
    *("2020-03-15T09:30", "2020-03-15T24:00:00Z", "2020-03-15T09:30:00+14:59", "9999-12-31"),
    *("1970-01-01T00:00:00+14:00", "2099-12-31", "20200315", "created", '"2020-03-15T09:30:00"'),
]
TEXT_NAMES = ["description", "summary", "excerpt", "subtitle", "author", "category"]
LIST_NAMES = ["tags", "categories", "keywords"]
DATE_NAMES = ["lastmod", "modified", "updated", "publishDate", "pubDate"]
ADDRESSES = [
    *(("permalink", "/index"), ("permalink", "/"), ("override:permalink", "/sw.js")),
    *(("url", "/index.html"), ("permalink", "/sw.js"), ("slug", "index"), ("Save_as", "sw.js")),
]
ODD_FIELDS = [
    *((":published", "true"), ("published", "true"), ("_status", "published"), ("draft", "false")),
    *(("override:draft", "false"), ("Status", "published"), ("Draft", "false"), ("lang", "tr")),
    *(("layout", "nope"), ("layout", "post"), ("layout", "post.liquid"), ("url", "/about/")),
    *(("aliases", "[/about/]"), ("slug", "first"), ("template", "nope"), ("toc", "true")),
    *(("type", "nope"), ("expiryDate", "soon"), ("weight", "[a]"), ("menu", "main"), *ADDRESSES),
]
ODD_SLUGS = ["travel", "notes", "moved", "posts", "about", "tags", "page", "404", "-", "2020-01-01"]


class Draft(NamedTuple):
    slug: str
    text: str


def marker(number):
    return f"fuzzmarker{number}x"


def draft_to_hide(chance: Random, number: int, format: str) -> Draft:
    """Any header at all, as an agent may send it under automatic acceptance."""
    slug = chance.choice(ODD_SLUGS) if chance.random() < 0.05 else f"d{number}"
    if chance.random() < 0.12:
        format = chance.choice(["YAML", "YAML", "TOML", "Pelican", "JSON"])

    def rarely(odd, usual):
        return chance.choice(odd) if chance.random() < 0.07 else usual

    def text(words):
        return rarely(ODD_VALUES, _spelled(chance, words, format))

    title = chance.choice(WORDS) + rarely(["", "!"], f" {number}")
    fields = [("title", text(title)), ("date", rarely(ODD_DATES, chance.choice(DATES)))]
    for name in chance.sample([*TEXT_NAMES, *LIST_NAMES, *DATE_NAMES, "slug"], chance.randrange(4)):
        is_tag = name in (*LIST_NAMES, "author", "category")
        words = PUBLISHED_TAGS if is_tag and chance.random() < 0.7 else WORDS
        if name in LIST_NAMES:
            items = [text(word) for word in chance.sample(words, 2)]
            block = "".join(f"\n{rarely(['', '    '], '  ')}- {item}" for item in items)
            listed = rarely([block, block, items[0]], f"[{', '.join(items)}]")
            fields.append((name, ", ".join(items) if format == "Pelican" else listed))
        elif name in DATE_NAMES:
            fields.append((name, rarely(ODD_DATES, chance.choice(DATES))))
        else:
            fields.append((name, text(slug if name == "slug" else chance.choice(words))))
    if chance.random() < 0.15:
        fields.append(chance.choice(ODD_FIELDS))
    chance.shuffle(fields)
    header = _header(fields, format)
    if chance.random() < 0.1:
        at = chance.choice([0, *(n for n, sign in enumerate(header) if sign == "\n"), len(header)])
        odd = ["yaml", "\ufeff", "\n", " ", "\t", "\n# a", "\n  b", "\n...", "\n- a", "\r", "-"]
        header = header[:at] + chance.choice(odd) + header[at:]
    prose = _odd_text(chance, "\n\n".join(chance.sample(PROSE, 3)))
    (body,) = chance.choices([prose, _body(chance), chance.choice(DEEP)], [70, 29, 1])
    whole = header + rarely(["\n"], "\n\n") + f"{body}\n\n{marker(number)}\n"
    return Draft(slug, rarely([whole.replace("\n", "\r\n")], whole))


def draft_to_publish(chance: Random, number: int, format: str) -> Draft:
    """A header that builds, over a body that holds a script."""
    fields = [("title", _spelled(chance, f"Post {number}", format)), ("date", DATES[0])]
    if chance.random() < 0.1:
        name, value = chance.choice([*ADDRESSES, ("permalink", f"/elsewhere/{number}/")])
        fields.append((name, value if format != "TOML" else json.dumps(value)))
    if chance.random() < 0.2:
        value = _odd_text(chance, _block(chance, chance.choice(PAYLOADS)))
        value = chance.choice([value, chance.choice(ODD_VALUES)]).replace("\n", " ")
        name = chance.choice(["description", "summary", "excerpt"])
        fields.append((name, value if format == "Pelican" else json.dumps(value)))
    whole = f"{_header(fields, format)}\n\n{_body(chance)}\n\n{marker(number)}\n"
    return Draft(f"d{number}", whole.replace("\n", "\r\n") if chance.random() < 0.1 else whole)


def _spelled(chance, words, format):
    is_bare = format == "Pelican" or (format == "YAML" and chance.random() < 0.5)
    return words if is_bare else json.dumps(words, ensure_ascii=False)


def _header(fields, format):
    if format == "JSON":
        return json.dumps(dict(fields), indent=1)
    if format == "Pelican":
        return "\n".join(f"{name.capitalize()}: {value}" for name, value in fields)
    fence, sign = ("+++", " =") if format == "TOML" else ("---", ":")
    return "\n".join([fence, *(f"{name}{sign} {value}" for name, value in fields), fence])


def _body(chance):
    blocks = [chance.choice(PROSE) for _ in range(chance.randrange(3))]
    blocks += [_block(chance, chance.choice(PAYLOADS)) for _ in range(chance.choice([1, 1, 1, 2]))]
    chance.shuffle(blocks)
    gaps = ["\n\n"] * 6 + ["\n", "\n", " ", ""]
    return _odd_text(chance, "".join(block + chance.choice(gaps) for block in blocks))


def _block(chance, payload):
    """The payload as literal code."""
    if chance.random() < 0.05:  # Not literal, but split by what a generator may take out.
        at = chance.choice([1, 1, 8])
        return (
            payload[:at]
            + chance.choice(["---", "<!--more-->", "\n", "\\", "&#9;", "\xad"])
            + payload[at:]
        )
    if chance.random() < 0.35:
        before = chance.choice(["", "Use ", "(", "[", "![", "**"])
        return f"{before}`{payload}`" + chance.choice(["", ".", "][ref]", "](/a)"])
    fence = chance.choice(["```", "```", "~~~", "````"])
    lines = [payload, *chance.choices(["", "a", *ODD_TEXT], k=chance.randrange(3))]
    chance.shuffle(lines)
    return "\n".join([fence + chance.choice(LANGUAGES), *lines, fence])


def _odd_text(chance, text):
    """Puts a few odd signs where they matter most: at the edges of lines, of code and of tags."""
    for _ in range(chance.choice([0, 0, 1, 1, 1, 2])):
        edges = [n + side for n, sign in enumerate(text) if sign in "\n`<" for side in (0, 1)]
        at = chance.choice([0, *edges])
        text = text[:at] + "".join(chance.choices(ODD_TEXT, k=chance.randint(1, 2))) + text[at:]
    return text
