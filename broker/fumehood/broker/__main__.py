"""The broker's process. It is always a program of its own, so that it holds no owner's command.

Its arguments are the policy file and the state directory. `fumehood broker run` adds `foreground`,
and maybe a socket for a server in another container.
"""

import logging
import os
import sqlite3
import sys
from contextlib import closing
from logging.handlers import RotatingFileHandler
from pathlib import Path

from fumehood.broker.daemon import serve
from fumehood.contract import event_loop
from fumehood.contract.logs import log_to
from fumehood.core.project import OwnerError, Project, opened_directory
from fumehood.core.state.database import open_database
from fumehood.launch.broker_files import record_broker, running_broker, take_broker_lock


def main(project: Project, in_foreground: bool, shared_socket: Path | None) -> None:
    project.make_directory()
    os.umask(0o022)
    with opened_directory(project.directory) as lock:
        # A broker of an earlier version takes no such lock, and is known only by its record.
        if running_broker(project) or not take_broker_lock(lock):
            if not in_foreground:
                return
            raise OwnerError("A broker is running already; see `fumehood broker stop`.")
        with closing(open_database(project)) as database:
            record_broker(project)
            to_file = RotatingFileHandler(project.broker_log, "a", 2**20, 1)
            log_to(to_file, logging.StreamHandler() if in_foreground else logging.NullHandler())
            event_loop.run(serve(project, database, lock, in_foreground, shared_socket))
    if in_foreground and database.is_abandoned:
        raise OwnerError("The state was removed or replaced. Start the broker again.")


if __name__ == "__main__":
    policy_file, state_root, *options = sys.argv[1:]
    socket = Path(options[1]) if options[1:] else None
    try:
        main(Project(Path(policy_file), Path(state_root)), bool(options), socket)
    except (OwnerError, OSError, sqlite3.Error) as error:
        if options:
            sys.exit(f"Error: {error}")
        # The launcher passes this on to the agent, so it is free of paths.
        print(getattr(error, "strerror", None) or error)
        sys.exit(1)
