import os
import sys
import threading
import webbrowser
from contextlib import suppress

import click

from fumehood.core.project import OwnerError, Project
from fumehood.core.state.runs import RunStore
from fumehood.owner.cli._shared import state_of, with_project
from fumehood.owner.preview.blocked import Blocked
from fumehood.owner.preview.choice import built_drafts, choose_run, draft_on_page, mark_shown
from fumehood.owner.preview.server import PreviewServer
from fumehood.owner.preview.site import BuiltSite
from fumehood.owner.terminal import safe, say


@click.command("preview")
@click.argument("run_id", metavar="[ID]", required=False)
@with_project
@click.option("--scripts", is_flag=True, help="Run the pages' scripts, a draft's too.")
@click.option("--no-open", is_flag=True, help="Only print the address.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    envvar="FUMEHOOD_PREVIEW_PORT",
    help="Instead of a free one.",
)
@click.option("--listen", default="127.0.0.1", envvar="FUMEHOOD_PREVIEW_LISTEN", hidden=True)
def command(
    project: Project, run_id: str | None, scripts: bool, no_open: bool, port: int, listen: str
) -> None:
    """Show a build in the browser, cut off from other origins.

    Without ID, it is the newest build that succeeded.

    \b
    fumehood preview
    fumehood preview --no-open --port 8000
    """
    with state_of(project) as database:
        result, archive = choose_run(RunStore(database, project.archives), run_id)
        site = BuiltSite(archive)
        try:
            server = PreviewServer((listen, port), site, scripts, Blocked(lambda s: say(safe(s))))
        except OSError as error:
            why = f"The preview cannot listen on {listen}:{port}: {error.strerror}."
            raise OwnerError(f"{why} Try another --port.") from error
        drafts = built_drafts(database, result)

    def mark_page_shown(page: str) -> None:
        if built := draft_on_page(result, page):
            with state_of(project) as database:
                mark_shown(database, built)

    server.on_page = mark_page_shown
    with server, suppress(KeyboardInterrupt):
        origin = f"http://127.0.0.1:{server.server_address[1]}"
        url = origin + site.address_of(next((d.page for d, _ in drafts if d.page), ""))
        say(url)
        say(f"Showing build {result.id}. Ctrl-C ends the preview.")
        for draft, latest in drafts:
            where = origin + site.address_of(draft.page) if draft.page else draft.reason
            stale = f" (the latest is {latest})" * (latest != draft.revision)
            say(safe(f"{draft.locale}/{draft.slug}, revision {draft.revision}{stale}: {where}"))
        if scripts:
            say("Scripts run. In some browsers, one can send what it sees to another site.")
        else:
            say("Scripts are off; --scripts runs them.")
        if not no_open:
            _open_browser(url)
        server.serve_forever()


def _open_browser(url: str) -> None:
    # Without a screen, Python would start a text browser, which knows no security policy.
    if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(os.environ):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
