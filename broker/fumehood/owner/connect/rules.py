"""Each host's own way to keep its shell and file tools from going around Fumehood."""

import json
import re
import sys
from pathlib import Path
from typing import Final, NamedTuple

SECRETS: Final = (".env*", "*.pem", "*.key", ".npmrc", ".netrc", "id_rsa*", "id_ed25519*")


class OffLimits(NamedTuple):
    site: Path
    directories: list[str]
    commands: list[str]


class Rules(NamedTuple):
    files: dict[str, str]
    """What to add to each settings file."""
    gaps: str
    """What the host cannot enforce."""


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def claude_code(off: OffLimits) -> Rules:
    deny = [f"Read(**/{name})" for name in SECRETS]
    # An absolute path starts with two slashes here.
    deny += [f"{tool}(/{path}/**)" for path in off.directories for tool in ("Read", "Edit")]
    deny += [f"Bash(*{command} *)" for command in off.commands]
    sandbox = {"enabled": True, "allowUnsandboxedCommands": False}
    return Rules(
        {".claude/settings.local.json": _json({"permissions": {"deny": deny}, "sandbox": sandbox})},
        "Bash rules match a command's text, which a script can hide; only the sandbox holds "
        'commands to the Read and Edit rules. Deny "Bash" itself to take the shell away.',
    )


def cursor(off: OffLimits) -> Rules:
    deny = [f"Read(**/{name})" for name in SECRETS]
    deny += [f"{tool}({path}/**)" for path in off.directories for tool in ("Read", "Write")]
    deny += [f"Shell({command})" for command in off.commands]
    permissions = {"permissions": {"allow": [], "deny": deny}}
    return Rules(
        {".cursorignore": "\n".join(SECRETS), ".cursor/cli.json": _json(permissions)},
        "cli.json binds only Cursor's CLI, and Shell rules see a command's first word. In the "
        "editor the terminal ignores .cursorignore, and neither file guards the state directory "
        "or the owner's commands: have it ask before every command.",
    )


def vscode(off: OffLimits) -> Rules:
    # The Linux sandbox takes no patterns.
    secrets = sorted(str(file) for name in SECRETS for file in off.site.glob(name))
    system = "mac" if sys.platform == "darwin" else "linux"
    settings = {
        "chat.agent.sandbox.enabled": "on",
        f"chat.agent.sandbox.fileSystem.{system}": {
            "denyRead": off.directories + secrets,
            "denyWrite": off.directories,
        },
        "chat.tools.terminal.autoApprove": {f"/{command}/": False for command in off.commands},
    }
    return Rules(
        {"your user settings.json": _json(settings)},
        "VS Code cannot forbid a command, only ask first. The sandbox covers the terminal, not "
        "the tools that read files, and only the secret files now beside the policy are listed: "
        "switch the built-in tools off in the chat's tool picker.",
    )


def codex(off: OffLimits) -> Rules:
    profile = [
        'default_permissions = "fumehood"  # Above the first table.',
        '[permissions.fumehood]\nextends = ":workspace"',
        "[permissions.fumehood.filesystem]\nglob_scan_max_depth = 4",
        *(f'{_json(path)} = "deny"' for path in off.directories),
        '[permissions.fumehood.filesystem.":workspace_roots"]',
        *(f'"**/{name}" = "deny"' for name in SECRETS),
    ]
    forbidden = (f'prefix_rule(pattern = ["{c}"], decision = "forbidden")' for c in off.commands)
    return Rules(
        {
            ".codex/config.toml": "\n".join(profile),
            "~/.codex/rules/fumehood.rules": "\n".join(forbidden),
        },
        "Codex ignores the profile if sandbox_mode is set anywhere, and on Linux looks for secret "
        "files only to the depth given. A prefix rule sees only how a command starts.",
    )


def gemini(off: OffLimits) -> Rules:
    paths = "|".join(re.escape(name.strip("*")) for name in (*SECRETS, *off.directories))
    patterns = {
        '["read_file", "read_many_files", "grep_search", "write_file", "replace"]': paths,
        '"run_shell_command"': "|".join((paths, *off.commands)),
    }
    rules = (
        f"[[rule]]\ntoolName = {tools}\nargsPattern = {_json(pattern)}\n"
        'decision = "deny"\npriority = 900'
        for tools, pattern in patterns.items()
    )
    return Rules(
        {"~/.gemini/policies/fumehood.toml": "\n".join(rules)},
        "These rules hold in all your projects, and match the text of a call, so a wildcard or a "
        "script gets past them. Without its argsPattern, a rule takes its tools away.",
    )
