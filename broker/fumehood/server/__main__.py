"""The server's process. `fumehood serve` executes it with an empty environment.

Its arguments are the connector's descriptor and, for HTTP, the listener's and the allowed hosts.
"""

import gc

gc.disable()  # For a faster start: importing the SDK makes many objects, but little garbage.

import logging
import os
import signal
import socket
import sys
from functools import partial
from itertools import pairwise

import anyio

from fumehood.contract.event_loop import AwakeLoop
from fumehood.contract.logs import log_to
from fumehood.server.broker_connection import BrokerConnection, ask_connector
from fumehood.server.confine import CannotConfine, confine
from fumehood.server.stdio import serve_stdio


def main(descriptors: list[int], hosts: list[str]) -> None:
    # Whatever else the host left open would stay usable inside the confinement.
    for kept, next_kept in pairwise([2, *sorted(descriptors), 2**20]):
        os.closerange(kept + 1, next_kept)
    os.chdir("/")
    log_to(logging.StreamHandler())
    connector, *listeners = (socket.socket(fileno=descriptor) for descriptor in descriptors)
    broker = BrokerConnection(partial(ask_connector, connector))
    run = partial(anyio.run, backend_options={"loop_factory": AwakeLoop})
    if listeners:
        from fumehood.server.http import serve_http

        run(serve_http, broker, listeners[0], hosts, _enable_gc_and_confine)
    else:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        run(serve_stdio, broker, _enable_gc_and_confine)


def _enable_gc_and_confine() -> list[str]:
    gc.freeze()
    gc.enable()
    return confine()


if __name__ == "__main__":
    try:
        main([int(descriptor) for descriptor in sys.argv[1].split(",")], sys.argv[2:])
    except CannotConfine as error:
        sys.exit(f"fumehood: the server does not run unconfined, and {error}.")
