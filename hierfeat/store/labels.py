"""The value of a setting: how it is spelled, ordered, and matched with what a user types."""

import json
from typing import Any

Label = str | int | float | bool | None


def as_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    return json.dumps(value) if isinstance(value, list | dict) else str(value)


def as_label(value: Any) -> Label:
    """20000 and 20000.0 are one value. Text stays text, whatever it looks like."""
    if isinstance(value, float):
        if value != value:
            return None
        return int(value) if value.is_integer() and abs(value) < 2**53 else float(value)
    return value if value is None or isinstance(value, str | int) else as_text(value)


def label_order(label: Label) -> tuple[int, float, str]:
    """Numbers, then text, then the empty value. It also keeps `true` apart from 1."""
    if label is None:
        return 3, 0, ""
    if isinstance(label, str):
        return 2, 0, label
    return int(isinstance(label, bool)), label, ""


def is_meant(label: Label, typed: Any) -> bool:
    """Whether a user means this value. `7` means the number or the text 7, but not the text 007."""
    text = as_text(typed).strip()
    if isinstance(label, bool):
        return text.casefold() == as_text(label)
    if label is None or isinstance(label, str):
        return text.split() == as_text(label).split()
    try:
        return label == (int(text) if text.isdecimal() else float(text))
    except ValueError:
        return False


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | range) else [value]
