from typing import Final

MAX_CODE_LINES: Final = 200
"""The guest marks no more lines of a draft. The host then counts all later ones as code."""
