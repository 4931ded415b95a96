"""One blocking connection to a broker, for the owner's commands. It is quick to import."""

import json
from collections.abc import Callable
from typing import Any

from fumehood.contract.wire import MAX_REPLY_BYTES, encode_request
from fumehood.core.project import OwnerError, Project
from fumehood.launch import launcher
from fumehood_common.frames import read_frame


def call_tool(
    project: Project, tool: str, arguments: object, progress: Callable[[str], None] | None = None
) -> tuple[dict[str, Any], bool]:
    """The result, and whether it is an error."""
    request = {"id": 1, "type": "call", "tool": tool, "arguments": arguments}
    with launcher.connect(project) as connection, connection.makefile("rb") as replies:
        try:
            connection.sendall(encode_request(request | {"progress": bool(progress)}))
            while "progress" in (reply := read_frame(replies.read, MAX_REPLY_BYTES)).head:
                if progress:
                    progress(reply.head["progress"])
            if "goodbye" in reply.head:
                raise EOFError
        except (EOFError, ConnectionError) as error:
            raise OwnerError("The broker stopped during the call. Run it again.") from error
    return json.loads(reply.body), reply.head["isError"]
