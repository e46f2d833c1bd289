"""Text in a CSV file, which neither a spreadsheet nor `fit` may take for a formula or a number."""

import re
from typing import Any

from hierfeat.store.labels import as_text

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-\d+\.?\d*(e[+-]?\d+)?")
_NO_TEXT = re.compile(r"'*([\d.,]*\d(e[+-]?\d+)?|true|false)", re.I)


def spell(value: Any) -> str:
    """Text that looks like a number or a truth value, such as 007, gets a leading apostrophe."""
    return "'" + value if isinstance(value, str) and _NO_TEXT.fullmatch(value) else as_text(value)


def marked_text(cell: str) -> str | None:
    """The text that `spell` has marked, or None."""
    return cell[1:] if cell.startswith("'") and _NO_TEXT.fullmatch(cell) else None


def defuse(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    risky = _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell)
    return "'" + cell if risky else cell


def restore(cell: str) -> str:
    """Undo `defuse`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
