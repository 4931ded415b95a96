"""Where a build's copy gets its prepared dependencies."""

import posixpath


def mount_point(kept: str) -> str:
    """Node's tools write caches into `node_modules`, so the read-only packages lie inside it."""
    return f"{kept}/.deps/node_modules" if posixpath.basename(kept) == "node_modules" else kept
