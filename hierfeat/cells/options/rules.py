"""Rules that say which values a key accepts."""

import contextlib
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from hierfeat.errors import InputError


@dataclass(frozen=True)
class Rule:
    wanted: str  # for messages and the manual, such as "a number above 0"
    accepts: Callable[[Any], bool]
    # Gives equal values one spelling, so that 1e3 and 1000 are the same cell.
    normalise: Callable[[Any], Any] = lambda value: value

    def check(self, key: str, value: Any) -> Any:
        """Return the value in its one spelling, or raise InputError that names the key."""
        if not self.accepts(value):
            shown = "null" if value is None else value
            shown = shown if str(shown).isprintable() else repr(shown)
            cure = f"Use {self.wanted}."
            if isinstance(value, str) and "," in value:
                cure += " In a file, write several values as [1, 2], and decimals with a point."
            raise InputError(f"{key}={shown} is not valid.\n{cure}")
        return self.normalise(value)

    def read(self, key: str, value: Any) -> Any:
        """Like `check`, but a number or truth value in quotes will do where text won't."""
        if not self.accepts(value) and self.accepts(unquote(value)):
            value = unquote(value)
        return self.check(key, value)

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.wanted}, or {other.wanted}",
            lambda value: self.accepts(value) or other.accepts(value),
            lambda value: (self if self.accepts(value) else other).normalise(value),
        )


def unquote(value: Any) -> Any:
    """Return the number or truth value that a text spells, or else the value itself."""
    if not isinstance(value, str):
        return value
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(value)
    return {"true": True, "false": False}.get(value.strip().lower(), value)


def is_number(value: Any) -> bool:
    try:
        return not isinstance(value, bool) and math.isfinite(value)
    except (TypeError, OverflowError):
        return False


def whole(least: int = 1, most: int = 10**12) -> Rule:
    return Rule(
        f"a whole number from {least} " + ("up" if most >= 10**12 else f"to {most}"),
        lambda value: is_number(value) and value == int(value) and least <= value <= most,
        int,
    )


def one_of(*words: str) -> Rule:
    return Rule(" or ".join(words), lambda value: isinstance(value, str) and value in words)


NUMBER = Rule("a number", is_number, float)
POSITIVE = Rule("a number above 0", lambda value: is_number(value) and value > 0, float)
NON_NEGATIVE = Rule("a number from 0 up", lambda value: is_number(value) and value >= 0, float)
FRACTION = Rule("a number between 0 and 1", lambda v: is_number(v) and 0 < v < 1, float)
NUMBERS = Rule(
    "a list of numbers",
    lambda value: isinstance(value, list | tuple) and all(map(is_number, value)),
    lambda value: tuple(map(float, value)),
)
BOOLEAN = Rule("true or false", lambda value: isinstance(value, bool))
TEXT = Rule("text", lambda value: isinstance(value, str))
FORMULA = Rule(
    "a formula",
    lambda value: isinstance(value, str) or is_number(value),
    lambda value: " ".join(str(value).split()),
)
LINE = Rule(
    "a line of text",
    lambda value: type(value) in (str, int, float) and str(value).isprintable() and value != "",
)
DOTTED = Rule(
    "MODULE.NAME",
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"\w+(\.\w+)+", value)),
)
TABLE = Rule("a dotted key for each entry", lambda value: isinstance(value, Mapping))
NULL = Rule("null", lambda value: value is None)
INFINITE = Rule("inf", lambda value: value in ("inf", math.inf), lambda value: "inf")
AUTO = one_of("auto")
