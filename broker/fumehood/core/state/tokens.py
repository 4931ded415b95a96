"""Bearer tokens for HTTP. Only their hashes are kept, and a token's name is its caller."""

import hashlib
import re
import secrets
import time

from fumehood.core.project import OwnerError
from fumehood.core.state.audit import ANONYMOUS, LOCAL, OWNER
from fumehood.core.state.database import Database


class TokenStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}", name):
            raise OwnerError("A token's name has up to 64 letters, digits and . _ - @")
        if name.lower() in (LOCAL, OWNER, ANONYMOUS):
            raise OwnerError(f"The audit log has its own use for the name {name}. Choose another.")
        if name in self.names():
            raise OwnerError(f"There is a token named {name}. To replace it, revoke it first.")
        token = f"fh_{secrets.token_urlsafe(32)}"
        row = (name, _hash(token), time.time())
        self._database.execute("INSERT INTO tokens VALUES (?, ?, ?)", row)
        return token

    def revoke(self, name: str) -> None:
        if not self._database.execute("DELETE FROM tokens WHERE name = ?", (name,)).rowcount:
            raise OwnerError(f"There is no token named {name}.")

    def names(self) -> dict[str, float]:
        """Each token's name, with the time at which it was made."""
        return dict(self._database.execute("SELECT name, time FROM tokens ORDER BY name"))

    def caller_of(self, untrusted_token: object) -> str | None:
        query = "SELECT name FROM tokens WHERE sha256 = ?"
        found = self._database.execute(query, (_hash(str(untrusted_token)),)).fetchone()
        return str(found[0]) if found else None


def _hash(token: str) -> str:
    # A token has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
