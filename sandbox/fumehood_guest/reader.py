"""The long-lived container that serves files and posts."""

from fumehood_common.messages import Handling, reader
from fumehood_common.tree import Tree
from fumehood_guest.blog.service import Posts
from fumehood_guest.files.reading import Files
from fumehood_guest.files.site import Site
from fumehood_guest.serve import SITE, serve


def start(settings: reader.StartReader) -> list[Handling]:
    site = Site(Tree.from_json(SITE, settings.view))
    files = Files(site)
    posts = Posts(site, settings.locales, settings.draft_flag, settings.takes_new_tags)
    return [
        reader.SetDrafts.handled_by(site.set_drafts),
        reader.ReadFile.handled_by(files.read),
        reader.ListFiles.handled_by(files.listing),
        reader.ListPosts.handled_by(posts.page),
        reader.SearchPosts.handled_by(posts.search),
        reader.FindDuplicates.handled_by(posts.duplicates),
        reader.CheckDraft.handled_by(posts.check_draft),
        reader.CheckEdit.handled_by(posts.check_edit),
    ]


if __name__ == "__main__":
    serve(reader.StartReader, start)
