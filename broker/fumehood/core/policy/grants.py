"""A policy resolved against the disk: which host paths it exposes, under which rules."""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Final

from fumehood.core.policy.ignore_files import IgnoreFiles, Scope
from fumehood.core.policy.lines import Key, Lines
from fumehood.core.policy.model import Policy
from fumehood.core.policy.parse import InvalidPolicy, mistake_at, parse_policy, policy_text
from fumehood.core.policy.patterns import built_in_deny, compile_deny, deny_exactly
from fumehood_common.gitignore import Snapshot
from fumehood_common.paths import is_within, moved, nfc, outermost
from fumehood_common.rules import Cause, PathRules
from fumehood_common.tree import SHORT_NAME, Tree

_ENGINE_SOCKETS: Final = (
    "/run/docker.sock",
    "/var/run/docker.sock",
    "/run/podman/podman.sock",
    "/run/containerd/containerd.sock",
    f"/run/user/{os.getuid()}/docker.sock",
    f"/run/user/{os.getuid()}/podman/podman.sock",
)
Identity = tuple[int, int] | None
RouteKey = tuple[str, ...]
"""The key of the policy that allows some paths."""
READS: Final[RouteKey] = ("files", "read")
_RulesByRoute = dict[RouteKey, dict[str, str]]
"""For each route, its paths and the rule that names each."""


def identity(path: str) -> Identity:
    """The inode that a mount would show. An editor or git may give the path another."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    mountable = stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)
    return (status.st_dev, status.st_ino) if mountable else None


def _stamp(path: str) -> object:
    """Like `identity`, but it also changes if a directory is moved and a link left behind."""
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
    """The real path of each outermost allowed path, whether or not it exists."""
    withheld: tuple[str, ...] = field(default=(), compare=False)
    """Paths that are denied by name: the policy file, metrics, and what `prepare` keeps."""

    @cached_property
    def rules_sha256(self) -> str:
        return hashlib.sha256(json.dumps(self.settings["rules"]).encode()).hexdigest()

    def tree(self) -> Tree:
        """What a container would be shown, for the owner's commands to walk on the host."""
        mounts = {path: self.places[path] for path in self.settings["mounts"]}
        return Tree(mounts, self.rules, self.settings["hostPaths"])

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
        ignore_files: IgnoreFiles,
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
        self.rule_keys: dict[str, Key] = {}
        sockets = {os.path.realpath(path): "an engine's socket" for path in _ENGINE_SOCKETS}
        self._off_limits = {**sockets, **off_limits}
        if not realpath and not os.path.isdir(self.root):
            raise self._invalid(["root"], "no such directory; it is relative to the policy file")
        self._hidden = {str(file): "built-in deny: the policy file"}
        self.metrics = {kind: self._metrics_view(kind) for kind in ("pagespeed", "access_logs")}
        self.deny = [*built_in_deny()]
        for index, pattern in enumerate(self.policy.files.deny if self.policy.files else ()):
            self.deny.append(compile_deny(self._rule(("files", "deny"), index, pattern), pattern))
        self.not_secret = self.policy.files.not_secret if self.policy.files else []
        self._allow(("files", "not_secret"), self.not_secret)
        allowed, kept = self._allowed_by_route()
        self.named = sorted({*self.not_secret, *(p for allow in allowed.values() for p in allow)})
        """Git's ignore rules, and those for by-products, do not apply to these very paths."""
        self.places = {
            path: self._place(path, allow[path])
            for allow in allowed.values()
            for path in outermost(allow)
        }
        """Where each mounted path really is."""
        self.scope = self._scope()
        self._ignore_files = ignore_files
        self.ignored = ignore_files.snapshots(self.scope)
        """Git's ignore rules: earlier ones that are still in force, then the present ones."""
        self.views = {key: self._site_view(allowed[key], kept.get(key, {})) for key in allowed}
        """Every route by which a file's content can reach the agent, by its key."""
        self.reads = self.views[READS]
        self.inputs = {name: self.views["builds", name, "inputs"] for name in self.policy.builds}
        self.prepare_inputs = {
            name: self.views["builds", name, "prepare", "inputs"]
            for name, build in self.policy.builds.items()
            if build.prepare
        }

    @cached_property
    def lines(self) -> Lines:
        return Lines(policy_text(self.source))

    def is_current(self) -> bool:
        is_in_place = all(_stamp(path) == found for path, found in self._stamps.items())
        return is_in_place and self._ignore_files.are_current()

    def _allowed_by_route(self) -> tuple[_RulesByRoute, _RulesByRoute]:
        """The paths that each route allows, and those that `prepare` keeps."""
        allowed: _RulesByRoute = {READS: self._allow(READS, self.policy.readable)}
        kept: _RulesByRoute = {}
        for name, build in self.policy.builds.items():
            inputs, step = ("builds", name, "inputs"), ("builds", name, "prepare", "inputs")
            allowed[inputs] = self._allow(inputs, build.inputs)
            if build.prepare:
                allowed[step] = self._allow(step, build.prepare.inputs)
                # What `prepare` keeps may hold copies of its inputs, so the build's view has them.
                allowed[inputs] = allowed[step] | allowed[inputs]
                keep = ("builds", name, "prepare", "keep")
                kept[inputs] = kept[step] = self._allow(keep, build.prepare.keep)
        return allowed, kept

    def _scope(self) -> Scope:
        named = {
            moved(path, mounted, real)
            for path in self.named
            for mounted, real in self.places.items()
            if is_within(path, mounted)
        }
        top = str(self.file.parent) if is_within(self.root, str(self.file.parent)) else self.root
        rules = PathRules({}, self.deny, named=self.named, not_secret=self.not_secret)
        return Scope(self.places, named, top, rules)

    def _allow(self, key: tuple[str, ...], paths: list[str]) -> dict[str, str]:
        return {path: self._rule(key, index, path) for index, path in enumerate(paths)}

    def _site_view(self, allow: dict[str, str], kept: dict[str, str]) -> View:
        places = {path: self.places[path] for path in outermost(allow)}
        withheld = dict(kept)
        for path, real in places.items():
            for hidden, rule in self._hidden.items():
                if is_within(hidden, real.rstrip("/")):
                    withheld[moved(hidden, real, path)] = rule
                elif is_within(real, hidden):
                    withheld[path] = rule
        deny = [*self.deny, *(deny_exactly(rule, path) for path, rule in withheld.items())]
        rules = PathRules(
            allow,
            deny,
            places=places,
            root=self.root,
            named=self.named,
            not_secret=self.not_secret,
            ignored=[_ignore_files_for(places, snapshot) for snapshot in self.ignored],
        )
        roots = {self.root: "", os.path.normpath(self._named_root): ""}
        return _view(rules, places, roots, tuple(withheld))

    def _metrics_view(self, kind: str) -> View:
        allow, places = {}, {}
        named = self._allow(("metrics", kind), getattr(self.policy.metrics, kind, []))
        for number, (path, rule) in enumerate(named.items(), 1):
            real = self._place(os.path.expanduser(path), rule)
            self._hidden[real] = "built-in deny: [metrics]"
            # A file outside the root gets a made-up name, since results show no host path.
            name = f"outside-{number}/{os.path.basename(real)}"
            if real != self.root and is_within(real, self.root):
                name = os.path.relpath(real, self.root)
            allow[name], places[name] = rule, real
        places = {name: places[name] for name in outermost(places)}
        # Rotated logs such as access.log.old look like backups, so those denies do not apply.
        deny = [rule for rule in built_in_deny() if rule.cause != Cause.BY_PRODUCT]
        return _view(PathRules(allow, deny), places, {})

    def _place(self, path: str, rule: str) -> str:
        named = os.path.join(self._named_root, path).rstrip("/") or "/"
        real = self._locate(named)
        if is_short_name(real):
            message = "this is the short name of another file; write the name as it is listed"
            raise self._invalid(self.rule_keys[rule], message)
        for forbidden, what in self._off_limits.items():
            if is_within(forbidden, real.rstrip("/")) or is_within(real, forbidden):
                message = f"this would mount {what}; name narrower paths"
                raise self._invalid(self.rule_keys[rule], message)
        return real

    def _locate(self, named: str) -> str:
        # Each path is resolved once, so that views and approval agree even if a link is changing.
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


def _ignore_files_for(places: Mapping[str, str], snapshot: Snapshot) -> Snapshot:
    """Those above or inside these places. A change to any other then replaces no container."""
    reals = [nfc(real) for real in places.values()]
    return tuple(
        file
        for file in snapshot
        if any(is_within(real, file.directory) or is_within(file.directory, real) for real in reals)
    )


def is_short_name(real: str) -> bool:
    """Whether the path leads through a second name, which its directory does not list."""
    named = (path for path in (Path(real), *Path(real).parents) if SHORT_NAME.fullmatch(path.name))
    return any(path.exists() and path.name not in os.listdir(path.parent) for path in named)


def _view(
    rules: PathRules, places: dict[str, str], roots: dict[str, str], withheld: tuple[str, ...] = ()
) -> View:
    present = {path: found for path, real in places.items() if (found := identity(real))}
    shown = [path for path in present if not rules.denial(path, True)]
    mounts = tuple((path, places[path], present[path]) for path in shown)
    host_paths = {real: path for path, real in places.items()} | roots
    settings = {"rules": rules.to_json(), "mounts": list(present), "hostPaths": host_paths}
    return View(mounts, settings, rules, places, withheld)
