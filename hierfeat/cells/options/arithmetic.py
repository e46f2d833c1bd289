"""Arithmetic that users type, such as `4*d**2`. It is parsed, and never given to `eval`."""

import ast
import keyword
import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from hierfeat.errors import InputError

MAX_COUNT = 10**18  # tables hold counts as 64-bit integers
_NAME = re.compile(r"\b[^\W\d]\w*(?:\.\w+)*")  # such as d or target.r
_DOT = "\u00b7"  # Python admits it in a name, so it stands for a dot, and disguises `lambda`

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "log": math.log,
    "log2": math.log2,
    "sqrt": math.sqrt,
    "min": min,
    "max": max,
}
MISTAKES = (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError)


Functions = Mapping[str, Callable[..., Any]]


def _evaluate(node: ast.expr, variable: Callable[[str], Any], functions: Functions) -> Any:
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return value
        case ast.Name(id=name):
            return variable(name.replace(_DOT, ".").rstrip("."))
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluate(operand, variable, functions))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            a, b = _evaluate(left, variable, functions), _evaluate(right, variable, functions)
            if isinstance(op, ast.Pow) and isinstance(a, int):
                float(a) ** b  # overflows at once where the exact power would take forever
            return _OPERATORS[type(op)](a, b)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in functions:
            return functions[name](*(_evaluate(item, variable, functions) for item in arguments))
    raise ValueError(f"{ast.unparse(node)} is not allowed")


def _parse(text: str) -> ast.expr:
    text = _NAME.sub(lambda x: x[0].replace(".", _DOT) + _DOT * keyword.iskeyword(x[0]), text)
    return ast.parse(text.strip().replace("^", "**"), mode="eval").body


def evaluate_formula(
    text: str, variable: Callable[[str], Any], more: Functions | None = None
) -> Any:
    """Evaluate `text`, with `variable(name)` for each name. A bad one raises one of MISTAKES."""
    return _evaluate(_parse(text), variable, {**_FUNCTIONS, **(more or {})})


def names_in(text: str) -> list[str]:
    """The names in a formula, dots and all, less those of the functions that it calls."""
    names = (x[0] for x in _NAME.finditer(text) if not text[x.end() :].lstrip().startswith("("))
    return list(dict.fromkeys(names))


def dimensions(d: int) -> dict[str, int]:
    """The variables of a formula: d, and the number D of degree-2 harmonics."""
    return {"d": d, "D": (d + 2) * (d - 1) // 2}


@lru_cache(maxsize=4096, typed=True)
def _count(value: int | float | str, d: int, others: tuple[tuple[str, float], ...]) -> int:
    result = evaluate_formula(str(value), {**dimensions(d), **dict(others)}.__getitem__)
    if isinstance(_parse(str(value)), ast.Constant) and result != round(result):
        raise ValueError("a plain number must be whole")
    return round(result)


def place_name(d: int, keys: Mapping[str, float]) -> str:
    """Where a formula was evaluated, such as `d=8 args.s=2`."""
    return " ".join([f"d={d}", *(f"{key}={value:g}" for key, value in keys.items())])


def evaluate_count(
    key: str, value: Any, d: int, n: int | None = None, keys: Mapping[str, float] | None = None
) -> int:
    """Return a positive whole number, given as one or as arithmetic in d and D = N(d,2).

    The result of arithmetic is rounded. `key` names the setting in the error message.
    Where `n` or other `keys` are given, the arithmetic may use them too.
    """
    keys = keys or {}
    try:
        count = _count(value, d, (*keys.items(), *([("n", n)] if n else [])))
    except (*MISTAKES, KeyError):
        if keys:
            raise InputError(
                f"{key}={value} has no value at {place_name(d, keys)}.\nChange the formula."
            ) from None
        raise InputError(
            f"{key}={value} is neither a whole number nor arithmetic in d.\n"
            f"Write it as in {key}=4096, {key}=1e5 or {key}=4*d**2."
        ) from None
    if not 1 <= count <= MAX_COUNT:
        raise InputError(
            f"{key}={value} is out of range at {place_name(d, keys)}.\nUse a value from 1 to 1e18."
        )
    return count


def split_arguments(text: str) -> list[str]:
    """Split at the commas that are outside parentheses and brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip(" '\"") for part in parts]
