"""Finds the Lighthouse results in one file, however it wraps them."""

import json
import re
from typing import Any, Final

from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_common.text import decode
from fumehood_common.tree import Entry, Tree
from fumehood_guest.metrics.answer import label
from fumehood_guest.metrics.files import chunks
from fumehood_guest.metrics.lighthouse import Measurement, dig, read_report

MAX_BYTES: Final = 12 << 20
# Parsed, a value takes about a hundred bytes, however short its text.
MAX_VALUES: Final = 300_000
MAX_RESULTS: Final = 100
_IN_HTML: Final = re.compile(r"window\.__LIGHTHOUSE_(?:FLOW_)?JSON__ = (?=\{)")


def read_reports(tree: Tree, entry: Entry) -> tuple[list[Measurement], str | None]:
    """The file's reports, and what is wrong with it."""
    try:
        document = _parse(_read(tree, entry))
    except Refusal as refusal:
        return [], refusal.message
    except json.JSONDecodeError as error:
        return [], f"It is not valid JSON at line {error.lineno}, column {error.colno}."
    except (RecursionError, ValueError):
        return [], "Its JSON is nested too deeply, or has an endless number."
    # The error's message is left out: it can name the owner's project or key.
    if error_code := dig(document, "error", "code"):
        cause = label(f"{error_code} {dig(document, 'error', 'status') or ''}".strip(), 60)
        return [], f"It is a saved API error ({cause}), not a report. Fetch it again."
    steps = dig(document, "steps") or document
    parts = steps if isinstance(steps, list) and steps else [document]
    reports, problem = [], None
    if len(parts) > MAX_RESULTS:
        problem = f"Only its first {MAX_RESULTS} results, the limit, were read."
    for part in parts[:MAX_RESULTS]:
        try:
            result = dig(part, "lighthouseResult") or dig(part, "lhr") or part
            reports.append(read_report(result, part, entry.path))
        except ValueError as error:
            problem = str(error)
    return reports, problem


def _read(tree: Tree, entry: Entry) -> str:
    data = bytearray()
    with tree.open(entry.path) as file:
        for chunk in chunks(file, entry.size):
            data += chunk
            if len(data) > MAX_BYTES:
                message = f"It holds over {MAX_BYTES >> 20} MiB, the limit."
                raise Refusal(ErrorCode.TOO_LARGE, message)
    if not data:
        raise Refusal(ErrorCode.NO_DATA, "Empty.")
    if sum(map(data.count, b",[{")) > MAX_VALUES:
        raise Refusal(ErrorCode.TOO_LARGE, f"It holds over {MAX_VALUES} JSON values, the limit.")
    text = decode(bytes(data))
    if text.problem:
        raise Refusal(ErrorCode.FILE_READ_FAILED, text.problem)
    return text.content


def _parse(text: str) -> Any:
    if re.match(r"\s*<", text) and (embedded := _IN_HTML.search(text)):
        return json.JSONDecoder().raw_decode(text, embedded.end())[0]
    return json.loads(text)
