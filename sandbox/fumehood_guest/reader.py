"""The long-lived container that serves files and posts."""

from collections.abc import Mapping
from typing import Any

from fumehood_common.tree import Tree
from fumehood_guest.blog.service import Posts
from fumehood_guest.files.reading import Files
from fumehood_guest.files.site import Site
from fumehood_guest.serve import SITE, Handler, serve


def start(
    view: dict[str, Any], locales: dict[str, str], draft_flag: dict[str, str | bool]
) -> Mapping[str, Handler]:
    site = Site(Tree.from_json(SITE, view))
    files = Files(site)
    posts = Posts(site, locales, draft_flag)

    def set_drafts(drafts: dict[str, str | None]) -> dict[str, Any]:
        """None stands for a draft that has not changed."""
        site.drafts = {
            path: site.drafts[path] if content is None else content.encode()
            for path, content in drafts.items()
        }
        return {}

    return {
        "set_drafts": set_drafts,
        "read_file": files.read,
        "list_files": files.listing,
        "list_posts": posts.page,
        "search_posts": posts.search,
        "find_duplicates": posts.duplicates,
        "check_draft": posts.check_draft,
        "check_edit": posts.check_edit,
    }


if __name__ == "__main__":
    serve(start)
