"""The site as an agent sees it: the permitted files, with its waiting drafts laid on top."""

from fumehood_common.messages import Done
from fumehood_common.messages.reader import SetDrafts
from fumehood_common.paths import is_within, join, nfc
from fumehood_common.refusal import Refusal
from fumehood_common.tree import Entry, Tree


class Site:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.drafts: dict[str, bytes] = {}

    def set_drafts(self, request: SetDrafts) -> Done:
        self.drafts = {
            path: self.drafts[path] if content is None else content.encode()
            for path, content in request.drafts.items()
        }
        return Done()

    def entry(self, path: str) -> Entry:
        draft = self._draft_at(path)
        return self._draft_entry(draft) if draft else self.tree.entry(path)

    def read(self, path: str, limit: int) -> bytes:
        draft = self._draft_at(path)
        return self.drafts[draft] if draft else self.tree.read(path, limit)

    def children(self, directory: str) -> list[Entry]:
        entries = {}
        for path in self.drafts:
            if path == directory or not is_within(nfc(path), nfc(directory)):
                continue
            name, _, rest = path.removeprefix(directory).lstrip("/").partition("/")
            child = join(directory, name)
            entries[child] = Entry(child, True, 0, (), True) if rest else self._draft_entry(path)
        try:
            stored = self.tree.children(directory)
        except Refusal as refusal:
            if not (entries and isinstance(refusal.__cause__, FileNotFoundError)):
                raise
            stored = []
        return list(({entry.path: entry for entry in stored} | entries).values())

    def _draft_at(self, path: str) -> str | None:
        if path.isascii():
            return path if path in self.drafts else None
        return next((draft for draft in self.drafts if nfc(draft) == nfc(path)), None)

    def _draft_entry(self, path: str) -> Entry:
        return Entry(path, False, len(self.drafts[path]), (self.drafts[path],), True)
