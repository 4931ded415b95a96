"""What a build left in its output directory.

The build may have left links, FIFOs or processes that still run, and the stager can see denied
files. So only regular files count, and no link is followed, at any moment.
"""

import os
import stat
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress

from fumehood_common.paths import join
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_common.tree import MAX_DEPTH, MAX_FILES, OPEN_FILE, open_directory


class Output:
    def __init__(self, root: int, directories: Mapping[str, list[str]], max_bytes: int) -> None:
        """`directories` maps each URL prefix to the directories under `root` that serve it."""
        self._root = root
        self._sources: dict[str, str] = {}
        self._seen = 0
        self.missing: list[str] = []
        self.sizes: dict[str, int] = {}
        """Every regular file's size, by its path in the preview."""
        for prefix, sources in directories.items():
            for source in sources:
                try:
                    with _directory(root, source) as directory:
                        for path, size in self._scan(directory, "", 0):
                            self._sources.setdefault(join(prefix, path), join(source, path))
                            self.sizes.setdefault(join(prefix, path), size)
                except OSError:
                    self.missing.append(source)
        if sum(self.sizes.values()) > max_bytes:
            raise Refusal(ErrorCode.TOO_LARGE, f"The output is over {max_bytes} bytes.")

    def read(self, path: str) -> bytes | None:
        """At most the size that was counted, or None if it is no longer a regular file."""
        above, _, name = self._sources[path].rpartition("/")
        try:
            with _directory(self._root, above) as directory:
                descriptor = os.open(name, OPEN_FILE, dir_fd=directory)
        except OSError:
            return None
        try:
            regular = stat.S_ISREG(os.fstat(descriptor).st_mode)
            return os.read(descriptor, self.sizes[path]) if regular else None
        finally:
            os.close(descriptor)

    def _scan(self, directory: int, above: str, depth: int) -> Iterator[tuple[str, int]]:
        if depth > MAX_DEPTH:
            message = f"The output is nested over {MAX_DEPTH} levels deep."
            raise Refusal(ErrorCode.TOO_LARGE, message)
        with os.scandir(directory) as listing:
            for item in listing:
                self._seen += 1
                if self._seen > MAX_FILES:
                    raise Refusal(ErrorCode.TOO_LARGE, f"The output holds over {MAX_FILES} files.")
                with suppress(OSError):  # Swapped since it was listed.
                    if item.is_file(follow_symlinks=False):
                        yield above + item.name, item.stat(follow_symlinks=False).st_size
                    elif item.is_dir(follow_symlinks=False):
                        with _directory(directory, item.name) as below:
                            yield from self._scan(below, f"{above}{item.name}/", depth + 1)


@contextmanager
def _directory(parent: int, path: str) -> Generator[int]:
    first, *others = path.split("/")
    directory = open_directory(first or ".", parent)
    try:
        for name in filter(None, others):
            above, directory = directory, open_directory(name, directory)
            os.close(above)
        yield directory
    finally:
        os.close(directory)
