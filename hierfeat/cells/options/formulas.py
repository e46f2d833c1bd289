"""Numeric settings that are given as arithmetic in d, such as `network.m1=4*d`."""

import re
from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from typing import Any

from hierfeat.cells.options.arithmetic import MISTAKES, dimensions, evaluate_formula
from hierfeat.cells.options.rules import is_number
from hierfeat.errors import InputError


def mentions_d(value: Any) -> bool:
    """Whether a value is arithmetic in d or D."""
    return isinstance(value, str) and bool(re.search(r"\b[dD]\b", value)) and is_arithmetic(value)


@lru_cache(maxsize=4096)
def is_arithmetic(text: str) -> bool:
    try:
        evaluate_formula(text, dimensions(16).__getitem__)
    except (ArithmeticError, ValueError) as error:  # it may be fine at another d
        return "not allowed" not in str(error)
    except (*MISTAKES, KeyError):
        return False
    return True


def formula_value(key: str, text: str, d: int, *, whole: bool) -> float:
    """Return the value at this d. It is an int if it is whole, or is rounded to be."""
    try:
        value = evaluate_formula(text, dimensions(d).__getitem__)
    except MISTAKES:
        value = None
    if not is_number(value):
        raise InputError(f"{key}={text} has no value at d={d}.\nChange the formula.")
    return round(value) if whole or value == round(value) else float(value)


def make_option(kind: Any, values: Mapping[str, Any], d: int) -> tuple[Any, dict[str, str]]:
    """Make an `Option` at this d. Also return the keys that are formulas in d, in one spelling."""
    numbers, formulas = {}, {}
    for item in fields(kind):
        rule, text = item.metadata.get("rule"), values.get(item.name)
        if not (rule and isinstance(text, str)) or rule.accepts(text) or not is_arithmetic(text):
            continue
        takes_fractions = rule.accepts(0.5)
        if takes_fractions or any(map(rule.accepts, (1, 2, 16))):
            key = kind.prefix + item.name
            numbers[item.name] = formula_value(key, text, d, whole=not takes_fractions)
            if mentions_d(text):
                formulas[item.name] = "".join(text.split()).replace("^", "**")
    try:
        return kind(**{**values, **numbers}), formulas
    except InputError as error:
        origins = "".join(f" ({name} is {text} at d={d})" for name, text in formulas.items())
        raise InputError(str(error).replace(".\n", f"{origins}.\n", 1)) from None
