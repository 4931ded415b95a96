"""What a repository's policy should grant. Paths may come from the site, but never commands."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Final

from fumehood.owner.init.generator import Adjustment, Generator
from fumehood.owner.init.locales import post_patterns
from fumehood.owner.init.repository import Repository
from fumehood_common.paths import is_within

_DOCUMENTS: Final = ("README*", "docs", "doc")
_REPORTS: Final = (
    *(".lighthouseci", "lighthouse-reports", "lighthouse/*.json", "lhci_reports"),
    *("*.report.json", "reports/*.report.json", "metrics/pagespeed"),
)


@dataclass
class Proposal:
    read: list[str]
    pagespeed: list[str]
    generator: str | None = None
    deny: list[str] = field(default_factory=lambda: ["node_modules/"])
    locales: dict[str, str] = field(default_factory=dict)
    draft_flag: dict[str, str | bool] = field(default_factory=dict)
    build: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """How this build differs from the owner's own. No text in them comes from the site."""


def recognise(site: Repository, known: dict[str, Generator]) -> list[str]:
    return [name for name, generator in known.items() if site.first_file(*generator.recognised_by)]


def propose(site: Repository, generator: Generator | None) -> Proposal:
    if not generator:
        return Proposal(site.find(_DOCUMENTS), site.find(_REPORTS))
    content, output = site.setting(generator.content), site.setting(generator.output)

    def outermost(paths: list[str]) -> list[str]:
        """Drops the paths that lie in the output, or in another of them."""
        kept = {path for path in paths if not is_within(path, output)}
        return sorted(p for p in kept if not any(is_within(p, other) for other in kept - {p}))

    patterns = post_patterns(site, generator, content)
    locales = {name: path for name, path in patterns.items() if not is_within(path, output)}
    homes = [posixpath.dirname(pattern.partition("{")[0]) for pattern in locales.values()]
    proposal = Proposal(
        read=outermost([*homes, *site.find(generator.images)]),
        pagespeed=site.find(_REPORTS),
        generator=generator.name,
        locales=locales,
        draft_flag=generator.draft_flag,
        build=_filled(generator.build, "{output}", output),
    )
    for adjustment, file in _applicable(site, generator.adjustments):
        build = _merged(proposal.build, _filled(adjustment.build, "{file}", file))
        command = [*adjustment.before_command, *build["command"], *adjustment.after_command]
        proposal.build = build | {"command": command}
        proposal.draft_flag = adjustment.draft_flag or proposal.draft_flag
        proposal.notes += filter(None, [adjustment.note])
    named = site.existing([content, *site.paths_named(*generator.inputs_named_by)])
    usual = site.find_unignored(generator.inputs)
    proposal.build["inputs"] = outermost([*proposal.read, *named, *usual])
    if step := proposal.build.get("prepare"):
        step["inputs"] = site.find(step.get("inputs", ()))
    if any(is_within(output, path) for path in proposal.build["inputs"]):
        proposal.deny.append(f"/{output}/")
    return proposal


def _applicable(
    site: Repository, adjustments: list[Adjustment]
) -> Iterator[tuple[Adjustment, str]]:
    chosen: set[str] = set()
    for adjustment in adjustments:
        files = [site.first_file(probe) or "" for probe in adjustment.when]
        if all(files) and adjustment.choice not in chosen:
            chosen.update(filter(None, [adjustment.choice]))
            yield adjustment, files[0] if files else ""


def _merged(table: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    return table | {
        key: _merged(table.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in more.items()
    }


def _filled(value: Any, placeholder: str, path: str) -> Any:
    """Only a whole value is replaced, so a path never becomes part of a script."""
    if isinstance(value, dict):
        return {key: _filled(item, placeholder, path) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, placeholder, path) for item in value]
    return path if value == placeholder else value
