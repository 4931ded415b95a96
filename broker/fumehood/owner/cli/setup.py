import os
import sys
from urllib.parse import urlsplit

import click

from fumehood.contract import event_loop
from fumehood.core.approval import PolicyInForce
from fumehood.core.bundle import GUEST_IMAGE
from fumehood.core.engine_record import record_engine, recorded_cluster
from fumehood.core.project import OwnerError, Project, replace_file
from fumehood.core.state.audit import AuditLog
from fumehood.launch import launcher
from fumehood.launch.broker_files import running_broker
from fumehood.owner.cli._shared import (
    LOOPBACK_HOSTS,
    print_findings,
    state_of,
    with_host_network,
    with_project,
)
from fumehood.owner.policy_review.check import worst_first
from fumehood.owner.policy_review.kept_out import kept_out_of_builds
from fumehood.owner.setup.images import get_images
from fumehood.owner.setup.network import Network
from fumehood.owner.setup.prepare import prepare
from fumehood.owner.terminal import say


@click.command("setup")
@with_project
@with_host_network
@click.option(
    "--ca-bundle",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    default=lambda: file if os.path.isfile(file := os.environ.get("SSL_CERT_FILE", "")) else None,
    help="Certificates to trust while fetching, as behind a proxy.  [default: $SSL_CERT_FILE]",
)
@click.option(
    "--webhook-url",
    envvar="FUMEHOOD_WEBHOOK_URL",
    show_envvar=True,
    metavar="URL",
    help="Where request_review posts. It is asked for if the policy needs one.",
)
@click.option(
    "--image",
    "images",
    metavar="NAME",
    multiple=True,
    help="Get only this image, such as fumehood-hugo, without reading a policy.",
)
def command(
    project: Project,
    host_network: bool,
    ca_bundle: str | None,
    webhook_url: str | None,
    images: tuple[str, ...],
) -> None:
    """Get the images and dependencies that the approved policy needs.

    Run it again after a lock file has changed. Agents' builds never have a network; this does.

    \b
    fumehood setup
    fumehood setup --host-network --ca-bundle company.pem
    """
    network = Network(host_network, ca_bundle)
    if images:
        get_images(images, network)
        return
    grants = PolicyInForce(project, search=True).get()
    names = [GUEST_IMAGE, *(build.image for build in grants.policy.builds.values())]
    if on_cluster := recorded_cluster(project):
        say("A cluster pulls its own images, and runs no `prepare` step.")
    else:
        get_images(names, network)
    record_engine(project)
    if running_broker(project):  # One of another version would go on under that version's rules.
        launcher.connect(project, same_build=True).close()
    for name in () if on_cluster else grants.prepare_inputs:
        done = event_loop.run(prepare(project, grants, name, network))
        say(f"The dependencies of {name} {'are prepared' if done else 'were up to date'}.")
    if grants.policy.review.webhook and (webhook_url or not project.webhook.exists()):
        if not webhook_url and not sys.stdin.isatty():
            raise OwnerError("The policy enables a webhook. Give its URL in FUMEHOOD_WEBHOOK_URL.")
        _store_webhook(project, webhook_url or click.prompt("The webhook's URL", hide_input=True))
    with state_of(project) as database, database.transaction():
        AuditLog(database).append_owner_action("setup", {"images": names}, grants.sha256)
    print_findings(kept_out := worst_first(kept_out_of_builds(grants)))
    has_gaps = any(finding.rank != "note" for finding in kept_out)
    say("Ready, but builds are incomplete until you rule on those files." if has_gaps else "Ready.")


def _store_webhook(project: Project, url: str) -> None:
    try:
        parts = urlsplit(url := url.strip())
        _ = parts.port
    except ValueError:
        raise OwnerError("The webhook's URL has a broken host or port.") from None
    is_local = parts.hostname in LOOPBACK_HOSTS
    if not parts.hostname or parts.scheme not in (("http", "https") if is_local else ("https",)):
        raise OwnerError("A webhook's URL must start with https://, or be on this machine.")
    replace_file(project.webhook, url.encode())
