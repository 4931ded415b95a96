"""One HTML page about a policy. It has no script, and loads nothing."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Final

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fumehood.core.approval import PolicyInForce
from fumehood.core.policy.decide import offered, rate_of
from fumehood.core.policy.grants import READS, Grants
from fumehood.core.project import Project
from fumehood.core.state.audit import Record
from fumehood.owner.policy_review.check import check_grants
from fumehood.owner.policy_review.diff import leaves, shown
from fumehood.owner.policy_review.reach import Reach
from fumehood.owner.terminal import cell_text, safe
from fumehood_common.paths import join

_MAX_DEPTH: Final = 40


@dataclass
class Node:
    exposure: str = "hidden"
    rule: str = ""
    children: dict[str, "Node"] = field(default_factory=dict)

    @cached_property
    def counts(self) -> Counter[str]:
        """The files below it, by exposure."""
        counts: Counter[str] = Counter()
        for child in self.children.values():
            counts.update(child.counts if child.children else (child.exposure,))
        return counts


def report(project: Project, grants: Grants, refusals: list[Record]) -> str:
    checked = check_grants(project, grants)
    in_force = PolicyInForce(project).get_or_none()
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: safe(value) if type(value) is str else value,
    )
    settings = {
        name: [(".".join(k[1:]), text) for k, v in leaves(("",), section) if (text := shown(k, v))]
        for name, section in (
            *((f"Build: {name}", build) for name, build in grants.policy.builds.items()),
            ("Drafts", grants.policy.posts),
            ("Metrics, summarised only", grants.policy.metrics),
        )
        if section
    }
    return environment.get_template("report.html").render(
        grants=grants,
        is_in_force=bool(in_force and in_force.sha256 == grants.sha256),
        time=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        checked=checked,
        tree=_tree(grants, checked.reach),
        tools=[(tool, str(rate_of(grants.policy, tool))) for tool in offered(grants.policy)],
        settings=settings,
        refusals=[(record, cell_text(record["arguments"])[:120]) for record in refusals[::-1]],
    )


def _tree(grants: Grants, reach: Reach) -> Node:
    entries = {name: Node("denied", why.rule) for name, why in reach.all_withheld.items()}
    entries |= {name: Node("build") for name in reach.files.values()}
    entries |= {name: Node("read") for name in reach.by_route[READS].values()}
    # What lies beside the allowed paths is shown too, but not opened.
    mounts = {path for view in grants.views.values() for path, _, _ in view.mounts if path}
    for directory in {"", *(str(above) for path in mounts for above in Path(path).parents[:-1])}:
        with suppress(OSError), os.scandir(os.path.join(grants.root, directory)) as listing:
            for name in (join(directory, entry.name) for entry in listing):
                if not any(v.rules.judge(name, True).allowed for v in grants.views.values()):
                    denial = grants.reads.rules.denial(name)
                    entries.setdefault(name, Node("denied", denial.rule) if denial else Node())
    root = Node()
    for path, leaf in sorted(entries.items()):
        node, (*directories, name) = root, path.split("/", _MAX_DEPTH)
        for directory in directories:
            node = node.children.get(directory) or node.children.setdefault(directory, Node())
        node.children[name] = leaf
    return root
