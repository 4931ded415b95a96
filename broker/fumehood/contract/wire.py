"""The frames on a broker's socket.

The broker opens with `{protocol, build}`. A client then sends frames with an `id` and a `type`:

    catalog                        the tools and resources that the policy offers
    call       tool, arguments     a tool call
    resource   uri                 a resource read
    caller                         whose token this is
    readiness                      whether calls can be served
    malformed  tool, size          a call that could not be forwarded, so that it is audited

Each gets one reply with that `id`, whose body is the result as JSON text. Frames with
`progress` may come before it. On the socket for HTTP, all but `readiness` need a `token`.
A broker that leaves ends with `{goodbye}` if it did nothing with the requests it has not answered.
"""

from typing import Any, Final

from fumehood_common.frames import Frame

PROTOCOL: Final = 1
MAX_REQUEST_BYTES: Final = 4 * 1024 * 1024
MAX_REPLY_BYTES: Final = 16 * 1024 * 1024
IMAGE_TOOLS: Final = ("read_file", "read_preview")
"""Only their replies can have megabytes, so only a few of their calls are served at a time."""


def encode_request(request: dict[str, Any]) -> bytes:
    """A request that is too large is replaced by its size, for the broker to refuse and record."""
    data = Frame(request).encode()
    if len(data) <= MAX_REQUEST_BYTES:
        return data
    notice = {name: str(request.get(name) or "")[:200] for name in ("tool", "token")}
    return Frame({**notice, "id": request["id"], "type": "malformed", "size": len(data)}).encode()
