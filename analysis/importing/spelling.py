"""A value as the text of a cell, which a spreadsheet can't mistake for a formula."""

import json
import re
from typing import Any

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-\d+\.?\d*(e[+-]?\d+)?")


def as_text(value: Any) -> str:
    """Spell a value so that it reads back exactly."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    return json.dumps(value) if isinstance(value, list | dict) else str(value)


def defuse(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    risky = _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell)
    return "'" + cell if risky else cell


def restore(cell: str) -> str:
    """Undo `defuse`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
