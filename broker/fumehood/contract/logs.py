"""The form of the server's and the broker's logs: one JSON object a line."""

import json
import logging
from datetime import UTC, datetime


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_to(*handlers: logging.Handler) -> None:
    for handler in handlers:
        handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=handlers, force=True)
    logging.getLogger("fumehood").setLevel(logging.INFO)
    logging.raiseExceptions = False  # A full disk must not fail a call by way of its log.
