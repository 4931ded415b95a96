import os
import shlex
from pathlib import Path

import click

from fumehood.core import approval
from fumehood.core.engine_record import record_engine, recorded_socket
from fumehood.core.project import OwnerError, Project
from fumehood.owner.init.generator import generators
from fumehood.owner.init.policy_text import policy_text
from fumehood.owner.init.proposal import propose, recognise
from fumehood.owner.init.repository import Repository
from fumehood.owner.init.summary import print_summary
from fumehood.owner.terminal import safe, say


@click.command("init")
@click.argument("directory", default=".", type=click.Path(exists=True, file_okay=False))
@click.option("--policy", metavar="FILE", help="Where to write.  [default: DIRECTORY/policy.toml]")
@click.option("--generator", "chosen", metavar="NAME", help="Such as hugo; else it is recognised.")
def command(directory: str, policy: str | None, chosen: str | None) -> None:
    """Write and approve a policy for the site in DIRECTORY, by default this one.

    \b
    fumehood init
    fumehood init website --generator hugo
    """
    file = Path(policy).expanduser() if policy else Path(directory, "policy.toml")
    if os.path.lexists(file):  # Before it is resolved: a dangling link could lead anywhere.
        raise OwnerError(f"{file} exists, and is left as it is. Move it away to start again.")
    if not file.parent.is_dir():
        raise OwnerError(f"There is no directory {file.parent} to write the policy in.")
    project, site, known = Project.of(file), Repository(Path(directory)), generators()
    if chosen and chosen not in known:
        raise click.BadParameter(f"use one of {', '.join(known)}", param_hint="--generator")
    found = [chosen] if chosen else recognise(site, known)
    if len(found) > 1:
        names = " or ".join(found)
        raise OwnerError(f"This looks like several kinds of site. Give --generator {names}.")
    proposal = propose(site, known[found[0]] if found else None)
    source = policy_text(proposal, os.path.relpath(site.root, project.policy_file.parent)).encode()
    grants = approval.load(project, source)
    with open(project.policy_file, "xb") as written:
        written.write(source)
    if not recorded_socket(project):
        record_engine(project)
    approval.approve_on_record(project, grants, action="init")

    what = f"the {proposal.generator} site" if proposal.generator else "the files"
    say(safe(f"Wrote and approved {file} for {what} in {site.root}."), "green")
    print_summary(site, grants, proposal.notes)
    option = f" --policy {shlex.quote(str(file))}" * (file != Path("policy.toml"))
    steps = ["setup", "policy check", "connect claude-code --write"]
    if not proposal.generator:
        say("\nNo known generator is used here. Fill in the policy's files and build.")
        steps.insert(0, "policy approve")
    say("\nNext:")
    for step in steps:
        say(safe(f"  fumehood {step}{option}"))
