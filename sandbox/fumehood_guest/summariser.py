"""The long-lived container that summarises metrics files."""

from fumehood_common.messages import Handling
from fumehood_common.messages.summariser import StartSummariser, SummariseLogs, SummarisePagespeed
from fumehood_common.tree import Tree
from fumehood_guest.metrics.logs import Logs
from fumehood_guest.metrics.reports import Reports
from fumehood_guest.serve import SITE, serve


def start(settings: StartSummariser) -> list[Handling]:
    # Log rotation makes hard links.
    tree = Tree.from_json(SITE, settings.view, reads_hard_links=True)
    return [
        SummarisePagespeed.handled_by(Reports(tree).latest),
        SummariseLogs.handled_by(Logs(tree, settings.log_format).summary),
    ]


if __name__ == "__main__":
    serve(StartSummariser, start)
