"""A host's configuration file, of which only Fumehood's entry is ours to change."""

import json
import os
import stat
import tomllib
from pathlib import Path
from typing import Any

import tomlkit

from fumehood.core.project import read_if_present, replace_file
from fumehood.owner.connect import json_text
from fumehood.owner.connect.entry import OWN_VARIABLES, TRANSPORT_KEYS, Entry
from fumehood.owner.connect.hosts import Host


class ConfigFile:
    """Raises ValueError, having written nothing, if the file is malformed or unsafe to edit."""

    def __init__(self, host: Host, site: Path) -> None:
        self.path = site / Path(host.file).expanduser()
        self._site = site
        self._host = host
        self._is_toml = self.path.suffix == ".toml"
        self._empty = "" if self._is_toml else "{}\n"

    def servers(self) -> dict[str, Any]:
        return dict(self._parse(self._read()[1]).get(self._host.servers_key, {}))

    def text_with_only(self, name: str, entry: Entry) -> str:
        """The text of a file that holds nothing else."""
        return self._edited(self._empty, name, entry)

    def add(self, name: str, entry: Entry) -> bool:
        """Returns whether the file had to change."""
        byte_order_mark, text = self._read()
        if (edited := self._edited(text, name, entry)) == text:
            return False
        target = Path(os.path.realpath(self.path))
        if not self._host.is_user_wide and not target.is_relative_to(self._site):
            raise ValueError(f"it is a link that leaves the site, to {target}")
        before = target.stat() if target.exists() else None
        if before and not before.st_mode & stat.S_IWUSR:
            raise ValueError("it is read-only")
        new = [path for path in (target, *target.parents) if not path.exists()]
        target.parent.mkdir(parents=True, exist_ok=True)
        is_private = before or self._host.is_user_wide
        replace_file(target, (byte_order_mark + edited).encode(), 0o600 if is_private else 0o666)
        if before:
            target.chmod(stat.S_IMODE(before.st_mode))
        if os.geteuid() == 0:  # Under Compose this runs as root, but the file is the owner's.
            owner = before or new[-1].parent.stat()
            for path in (target, *new):
                os.chown(path, owner.st_uid, owner.st_gid)
        return True

    def _read(self) -> tuple[str, str]:
        """The byte order mark, if any, and the rest."""
        whole = (read_if_present(self.path) or b"").decode()
        text = whole.removeprefix("\ufeff")
        return whole.removesuffix(text), text if text.strip() else self._empty

    def _parse(self, text: str) -> dict[str, Any]:
        document = tomllib.loads(text) if self._is_toml else json_text.parse(text)
        key = self._host.servers_key
        if not isinstance(document, dict) or not isinstance(document.get(key, {}), dict):
            raise ValueError(f"it should be an object whose {key} is an object")
        return document

    def _edited(self, text: str, name: str, entry: Entry) -> str:
        key, prompt = self._host.servers_key, self._host.token_prompt
        wanted = self._parse(text)
        old = wanted.setdefault(key, {}).get(name, {})
        if not isinstance(old, dict):
            raise ValueError(f"its {name} is not an object")
        # What the owner added, such as a list of allowed tools, stays.
        entry = entry | {
            table: {k: v for k, v in old[table].items() if k not in OWN_VARIABLES}
            | dict(entry.get(table, {}))
            for table in ("env", "headers")
            if isinstance(old.get(table), dict) and ("command" in entry) == (table == "env")
        }
        new = wanted[key][name] = {k: v for k, v in old.items() if k not in TRANSPORT_KEYS} | entry
        if new != old and self._is_toml:
            text = _put_toml(text, key, name, new)
        elif new != old:
            text = json_text.put(text, [key, name], entry | new)
        if prompt and "headers" in entry:
            if not isinstance(inputs := wanted.setdefault("inputs", []), list):
                raise ValueError("its inputs is not a list")
            if json.dumps(prompt["id"]) not in json.dumps(inputs):
                inputs.append(prompt)
                text = json_text.put(text, ["inputs"], prompt, append=True)
        if self._parse(text) != wanted:
            raise ValueError("adding to it would change its other settings")
        return text


def _put_toml(text: str, key: str, name: str, entry: Entry) -> str:
    is_crlf = 0 < text.count("\r\n") == text.count("\n")
    document: Any = tomlkit.parse(text.replace("\r\n", "\n") if is_crlf else text)
    if key not in document:
        document[key] = tomlkit.table(is_super_table=True)
    if name not in document[key]:
        document[key][name] = {}
    table = document[key][name]
    for field in set(table) - set(entry):
        del table[field]
    for field, value in entry.items():
        if table.get(field) == value:
            continue
        if isinstance(value, dict):
            table[field] = tomlkit.inline_table()
            table[field].update(value)
        else:
            table[field] = value
    return tomlkit.dumps(document).replace("\n", "\r\n" if is_crlf else "\n")
