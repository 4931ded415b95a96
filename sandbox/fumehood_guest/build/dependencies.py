"""Lets a build use prepared dependencies without a copy of them."""

import os
from typing import Final

from fumehood_common.messages.stager import mount_point

_CACHES: Final = (".cache", ".vite", ".astro", ".deps")


def make_room_for(prepared: str, kept: str) -> None:
    os.makedirs(mount_point(kept))
    if mount_point(kept) != kept:
        _link_packages(prepared, kept, os.path.relpath(mount_point(kept), kept))


def _link_packages(prepared: str, directory: str, way_there: str) -> None:
    for entry in os.scandir(prepared):
        here = f"{directory}/{entry.name}"
        if entry.is_symlink():  # A workspace's link leads into the site, not into the volume.
            os.symlink(os.readlink(entry.path), here)
        elif entry.name.startswith("@") and entry.is_dir():
            os.mkdir(here)
            _link_packages(entry.path, here, f"../{way_there}/{entry.name}")
        elif entry.name not in _CACHES:
            os.symlink(f"{way_there}/{entry.name}", here)
