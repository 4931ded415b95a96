"""Checks a draft's header, alone and against the site's other posts."""

from fumehood_common.paths import fold
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_guest.blog.header.fields import invalid
from fumehood_guest.blog.header.flag import Flag, is_pelicans
from fumehood_guest.blog.header.parser import Header, parse
from fumehood_guest.blog.post import ADDRESS_FIELDS, Post, address, printable
from fumehood_guest.blog.usage import Usage


def sound_header(content: str) -> Header:
    header = parse(content)
    if not header:
        raise invalid("The post has no header. Begin with ---, a `title:` line and ---.", 1)
    if not header.text("title"):
        line = header.fields["title"].line if "title" in header.fields else None
        raise invalid("The header needs a title, as one piece of text.", line, "title")
    return header


def refuse_taken_address(header: Header, neighbours: list[Post], own: tuple[str, ...]) -> None:
    """`neighbours` are the locale's other posts; `own` is what an edited post has already."""
    for name in ADDRESS_FIELDS:
        wanted = address(header, name)
        if not wanted or wanted in own:
            continue
        for post in neighbours:
            if wanted in post.addresses or _is_default_address(wanted, name, post):
                field, path = header.fields[name], printable(post.path)
                message = f"Line {field.line}: the header's {name} is that of {path}."
                hint = f"Choose another {name}, or leave the field out."
                raise Refusal(ErrorCode.SLUG_TAKEN, message, hint, path=path)


def _is_default_address(wanted: str, name: str, post: Post) -> bool:
    """Only the generator knows a post's URL, so one that ends in the post's slug counts."""
    last = wanted.rpartition("/")[2]
    if post.addresses:
        return last in post.addresses or (name == "slug" and post.addresses[0].endswith(f"/{last}"))
    return last == fold(post.slug)


def warnings(header: Header, usage: Usage, flag: Flag, path: str) -> list[str]:
    found = []
    pelicans_format = "reST" if path.lower().endswith(".rst") else "Pelican"
    is_native = is_pelicans(flag) and header.format == pelicans_format
    if usage.formats and header.format not in usage.formats and not is_native:
        usual = " or ".join(sorted(usage.formats))
        found.append(
            f"The header is {header.format}, but the site's posts use {usual}. "
            "The generator may ignore it."
        )
    if names := usage.lacking(header, flag):
        found.append(f"The header lacks what all the site's posts have: {', '.join(names)}.")
    return found
