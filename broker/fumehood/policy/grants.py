"""A policy resolved against the disk: which host paths it exposes, under which rules."""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Final

from fumehood.policy.lines import Key, Lines
from fumehood.policy.model import Policy
from fumehood.policy.parse import InvalidPolicy, mistake_at, parse_policy, policy_text
from fumehood.policy.patterns import BUILT_IN_DENY, compile_deny, deny_exactly
from fumehood_common.paths import Deny, PathRules, is_within, join

_ENGINE_SOCKETS: Final = (
    "/run/docker.sock",
    "/var/run/docker.sock",
    "/run/podman/podman.sock",
    "/run/containerd/containerd.sock",
    f"/run/user/{os.getuid()}/docker.sock",
    f"/run/user/{os.getuid()}/podman/podman.sock",
)
Identity = tuple[int, int] | None


def identity(path: str) -> Identity:
    """What a mount holds on to. An editor or git may put another file in its place."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    mountable = stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)
    return (status.st_dev, status.st_ino) if mountable else None


def _stamp(path: str) -> object:
    """Like `identity`, but a directory differs from a link to where it was moved."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    target = identity(path) if stat.S_ISLNK(status.st_mode) else None
    return status.st_dev, status.st_ino, stat.S_IFMT(status.st_mode), target


@dataclass(frozen=True)
class View:
    """All that one container is shown. Equal views can share a container."""

    mounts: tuple[tuple[str, str, Identity], ...]
    """The path in the site, the real path on the host, and what was there."""
    settings: Mapping[str, Any] = field(hash=False)
    rules: PathRules = field(compare=False)
    places: Mapping[str, str] = field(compare=False)
    """Like `mounts`, with the paths that do not exist yet."""
    withheld: tuple[str, ...] = field(default=(), compare=False)
    """Paths that are denied by name: the policy file, metrics, and what `prepare` keeps."""

    @cached_property
    def rules_sha256(self) -> str:
        return hashlib.sha256(json.dumps(self.settings["rules"]).encode()).hexdigest()

    def is_current(self) -> bool:
        return all(
            os.path.realpath(real) == real and identity(real) == found
            for _, real, found in self.mounts
        )


class Grants:
    def __init__(
        self,
        source: bytes,
        file: Path,
        off_limits: Mapping[str, str],
        realpath: Callable[[str], str] | None = None,
    ) -> None:
        """`off_limits` maps real paths that no mount may touch to what they are.

        `realpath` says where paths led at another time. Such grants are only for comparing.
        """
        self._realpath = realpath or os.path.realpath
        self.source = source
        self.sha256 = hashlib.sha256(source).hexdigest()
        self.policy: Policy = parse_policy(source)
        self.file = file
        self._named_root = os.path.join(file.parent, os.path.expanduser(self.policy.root))
        self._stamps: dict[str, object] = {}
        self.real_paths: dict[str, str] = {}
        """Where each named host path leads. The owner approves these along with the text."""
        self.root = self._locate(self._named_root)
        self.places: dict[str, str] = {}
        """Where each mounted path really is."""
        self.rule_keys: dict[str, Key] = {}
        self._off_limits = {
            **{os.path.realpath(path): "an engine's socket" for path in _ENGINE_SOCKETS},
            **off_limits,
        }
        if not realpath and not os.path.isdir(self.root):
            raise self._invalid(["root"], "no such directory; it is relative to the policy file")
        self._hidden = {str(file): "built-in deny: the policy file"}
        self.metrics = {kind: self._metrics_view(kind) for kind in ("pagespeed", "access_logs")}
        self.deny = [*built_in_deny()]
        for index, pattern in enumerate(self.policy.files.deny if self.policy.files else ()):
            self.deny.append(compile_deny(self._rule(("files", "deny"), index, pattern), pattern))
        self.reads = self._site_view(self._allow(("files", "read"), self.policy.readable), {})
        self.inputs: dict[str, View] = {}
        self.prepare_inputs: dict[str, View] = {}
        for name, build in self.policy.builds.items():
            key, kept = ("builds", name), {}
            allow = self._allow((*key, "inputs"), build.inputs)
            if build.prepare:
                named = self._allow((*key, "prepare", "inputs"), build.prepare.inputs)
                kept = self._allow((*key, "prepare", "keep"), build.prepare.keep)
                self.prepare_inputs[name] = self._site_view(named, kept)
                # What a build is given may hold copies of them, so they are counted as its inputs.
                allow = named | allow
            self.inputs[name] = self._site_view(allow, kept)

    @cached_property
    def lines(self) -> Lines:
        return Lines(policy_text(self.source))

    def is_current(self) -> bool:
        return all(_stamp(path) == found for path, found in self._stamps.items())

    @cached_property
    def views(self) -> dict[tuple[str, ...], View]:
        """Every route by which a file's content can reach the agent, by its key."""
        return {
            ("files", "read"): self.reads,
            **{("builds", name, "inputs"): view for name, view in self.inputs.items()},
            **{("builds", n, "prepare", "inputs"): v for n, v in self.prepare_inputs.items()},
        }

    def _allow(self, key: tuple[str, ...], paths: list[str]) -> dict[str, str]:
        return {path: self._rule(key, index, path) for index, path in enumerate(paths)}

    def _site_view(self, allow: dict[str, str], kept: dict[str, str]) -> View:
        places = {path: self._place(path, allow[path]) for path in _outermost(allow)}
        withheld = dict(kept)
        for path, real in places.items():
            for hidden, rule in self._hidden.items():
                if is_within(hidden, real.rstrip("/")):
                    withheld[join(path, hidden.removeprefix(real).strip("/"))] = rule
                elif is_within(real, hidden):
                    withheld[path] = rule
        deny = [*self.deny, *(deny_exactly(rule, path) for path, rule in withheld.items())]
        targets = {path: os.path.relpath(real, self.root) for path, real in places.items() if path}
        links = {path: "" if to == "." else to for path, to in targets.items() if to != path}
        roots = {self.root: "", os.path.normpath(self._named_root): ""}
        return _view(PathRules(allow, deny, links), places, roots, tuple(withheld))

    def _metrics_view(self, kind: str) -> View:
        allow, places = {}, {}
        named = self._allow(("metrics", kind), getattr(self.policy.metrics, kind, []))
        for number, (path, rule) in enumerate(named.items(), 1):
            real = self._place(os.path.expanduser(path), rule)
            self._hidden[real] = "built-in deny: [metrics]"
            # Its name appears in results, which hold no host path.
            is_inside = real != self.root and is_within(real, self.root)
            name = (
                os.path.relpath(real, self.root)
                if is_inside
                else f"outside-{number}/{os.path.basename(real)}"
            )
            allow[name], places[name] = rule, real
        places = {name: places[name] for name in _outermost(places)}
        return _view(PathRules(allow, built_in_deny()), places, {})

    def _place(self, path: str, rule: str) -> str:
        named = os.path.join(self._named_root, path).rstrip("/") or "/"
        real = self.places[path] = self._locate(named)
        for forbidden, what in self._off_limits.items():
            if is_within(forbidden, real.rstrip("/")) or is_within(real, forbidden):
                raise self._invalid(
                    self.rule_keys[rule], f"this would mount {what}; name narrower paths"
                )
        return real

    def _locate(self, named: str) -> str:
        # Once for each, so that all views and the approval agree even if a link is changing.
        if named not in self.real_paths:
            self._stamps[named] = _stamp(named)
            self.real_paths[named] = self._realpath(named)
        return self.real_paths[named]

    def _rule(self, key: tuple[str, ...], index: int, value: str) -> str:
        rule = f"{'.'.join(key)}: {value or '.'}"
        self.rule_keys.setdefault(rule, (*key, index))
        return rule

    def _invalid(self, key: Key, message: str) -> InvalidPolicy:
        return InvalidPolicy(mistake_at(key, self.lines, message))


@cache
def built_in_deny() -> tuple[Deny, ...]:
    return tuple(compile_deny(f"built-in deny: {pattern}", pattern) for pattern in BUILT_IN_DENY)


def _outermost(paths: Collection[str]) -> list[str]:
    return [p for p in paths if not any(is_within(p, other) for other in paths if other != p)]


def _view(
    rules: PathRules, places: dict[str, str], roots: dict[str, str], withheld: tuple[str, ...] = ()
) -> View:
    mounts = tuple(
        (path, real, found)
        for path, real in places.items()
        if (found := identity(real)) and not rules.denial(path)
    )
    host_paths = {real: path for path, real in places.items()} | roots
    return View(
        mounts, {"rules": rules.to_json(), "hostPaths": host_paths}, rules, places, withheld
    )
