"""What differs between hosts: one row each."""

import sys
from collections.abc import Callable
from typing import Any, Final, NamedTuple

from fumehood.owner.connect import rules

TOKEN_VARIABLE: Final = "FUMEHOOD_TOKEN"
_USER_SETTINGS: Final = "~/Library/Application Support" if sys.platform == "darwin" else "~/.config"


class Host(NamedTuple):
    title: str
    file: str
    """Relative to the policy's directory. One that starts with ~ serves all of a user's sites."""
    next_step: str
    servers_key: str = "mcpServers"
    stdio: dict[str, Any] = {}
    """What an entry has beside its command."""
    http: dict[str, Any] | None = None
    """What an entry has beside its URL; None if the host cannot send a token."""
    url_key: str = "url"
    token_prompt: dict[str, Any] | None = None
    deny_rules: Callable[[rules.OffLimits], rules.Rules] | None = None
    """None if the agent gets no shell or file tools from the host."""

    @property
    def is_user_wide(self) -> bool:
        return self.file.startswith("~")


def _bearer(reference: str) -> dict[str, Any]:
    return {"headers": {"Authorization": f"Bearer ${{{reference}}}"}}


HOSTS: Final = {
    "claude-desktop": Host(
        "Claude Desktop",
        f"{_USER_SETTINGS}/Claude/claude_desktop_config.json",
        "Quit Claude Desktop and start it again. Its chat has no shell or file tools unless an "
        "extension or another server adds them; Fumehood cannot restrict those, nor its Code "
        "and Cowork modes.",
    ),
    "claude-code": Host(
        "Claude Code",
        ".mcp.json",
        "Start `claude` in that directory, and approve the server when asked.",
        stdio={"type": "stdio"},
        http={"type": "http", **_bearer(TOKEN_VARIABLE)},
        deny_rules=rules.claude_code,
    ),
    "cursor": Host(
        "Cursor",
        ".cursor/mcp.json",
        "Open that project in Cursor, and switch the server on in its MCP settings.",
        stdio={"type": "stdio"},
        http=_bearer(f"env:{TOKEN_VARIABLE}"),
        deny_rules=rules.cursor,
    ),
    "vscode": Host(
        "VS Code",
        ".vscode/mcp.json",
        "Open that project in VS Code, and start the server from `MCP: List Servers`.",
        servers_key="servers",
        stdio={"type": "stdio"},
        http={"type": "http", **_bearer("input:fumehood-token")},
        token_prompt={
            "id": "fumehood-token",
            "type": "promptString",
            "description": "A token from `fumehood token add`",
            "password": True,
        },
        deny_rules=rules.vscode,
    ),
    "codex": Host(
        "Codex",
        ".codex/config.toml",
        "Start `codex` in that project and mark it as trusted, or Codex ignores the file.",
        servers_key="mcp_servers",
        http={"bearer_token_env_var": TOKEN_VARIABLE},
        deny_rules=rules.codex,
    ),
    "gemini": Host(
        "Gemini CLI",
        ".gemini/settings.json",
        "Start `gemini` in that project and trust the folder; `/mcp` lists the server.",
        http=_bearer(TOKEN_VARIABLE),
        url_key="httpUrl",
        deny_rules=rules.gemini,
    ),
}
