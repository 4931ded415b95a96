"""What a build left in its output directory.

The build may have left links, FIFOs or processes that still run, and the stager can see denied
files. So only regular files count, and no link is followed, at any moment.
"""

import os
import stat
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager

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
                for path, size in self._files_below(source):
                    self._sources.setdefault(join(prefix, path), join(source, path))
                    self.sizes.setdefault(join(prefix, path), size)
        if sum(self.sizes.values()) > max_bytes:
            raise Refusal(ErrorCode.TOO_LARGE, f"The output is over {max_bytes} bytes.")

    def read(self, path: str) -> bytes | None:
        """At most the size that was counted, or None if it is no longer a regular file."""
        above, _, name = self._sources[path].rpartition("/")
        try:
            with self._directory(above) as directory:
                descriptor = os.open(name, OPEN_FILE, dir_fd=directory)
        except OSError:
            return None
        try:
            regular = stat.S_ISREG(os.fstat(descriptor).st_mode)
            return os.read(descriptor, self.sizes[path]) if regular else None
        finally:
            os.close(descriptor)

    def _files_below(self, source: str) -> Iterator[tuple[str, int]]:
        try:
            with self._directory(source) as directory:
                yield from self._scan(directory, "", 0)
        except OSError:
            self.missing.append(source)

    def _scan(self, directory: int, above: str, depth: int) -> Iterator[tuple[str, int]]:
        if depth > MAX_DEPTH:
            raise Refusal(
                ErrorCode.TOO_LARGE, f"The output is nested over {MAX_DEPTH} levels deep."
            )
        with os.scandir(directory) as listing:
            for item in listing:
                self._seen += 1
                if self._seen > MAX_FILES:
                    raise Refusal(ErrorCode.TOO_LARGE, f"The output holds over {MAX_FILES} files.")
                try:
                    if item.is_file(follow_symlinks=False):
                        yield above + item.name, item.stat(follow_symlinks=False).st_size
                    elif item.is_dir(follow_symlinks=False):
                        below = open_directory(item.name, directory)
                        try:
                            yield from self._scan(below, f"{above}{item.name}/", depth + 1)
                        finally:
                            os.close(below)
                except OSError:
                    continue  # Swapped since it was listed.

    @contextmanager
    def _directory(self, path: str) -> Generator[int]:
        directory = open_directory(".", self._root)
        try:
            for name in filter(None, path.split("/")):
                above, directory = directory, open_directory(name, directory)
                os.close(above)
            yield directory
        finally:
            os.close(directory)
