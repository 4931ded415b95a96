"""The long-lived container that summarises metrics files."""

from collections.abc import Mapping
from typing import Any

from fumehood_common.tree import Tree
from fumehood_guest.metrics import Logs, Reports
from fumehood_guest.serve import SITE, Handler, serve


def start(view: dict[str, Any], log_format: str | None) -> Mapping[str, Handler]:
    tree = Tree.from_json(SITE, view, reads_hard_links=True)  # Log rotation makes some.
    paths = list(tree.rules.allow)
    return {
        "pagespeed": Reports(tree, paths).latest,
        "access_logs": Logs(tree, paths, log_format).summary,
    }


if __name__ == "__main__":
    serve(start)
