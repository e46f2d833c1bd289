"""Check values against the signature of a user's own class or function."""

import contextlib
import functools
import inspect
import json
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

from hierfeat.cells.options.formulas import formula_value, is_arithmetic, mentions_d
from hierfeat.cells.options.keys import unknown_key
from hierfeat.cells.options.rules import BOOLEAN, NULL, TEXT, Rule, is_number
from hierfeat.errors import InputError
from hierfeat.messages import note

_RULES: dict[Any, Rule] = {
    int: Rule("a whole number", lambda value: is_number(value) and value == int(value), int),
    float: Rule("a number", lambda value: type(value) in (int, float)),
    bool: BOOLEAN,
    str: TEXT,
    type(None): NULL,
}
# Hydra reads only true, false and null. Any of these would arrive as text, which counts as true.
_TRUTH = dict.fromkeys(["yes", "y", "on", "true", "1"], True)
_TRUTH |= dict.fromkeys(["no", "n", "off", "false", "0"], False)


def rule_for(annotation: Any) -> Rule | None:
    """Return the rule that a type implies, or None for a type that has no plain one."""
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return Rule(" or ".join(map(str, members)), members.__contains__)
    if origin in (typing.Union, types.UnionType):
        rules = [rule for member in members if (rule := rule_for(member))]
        return functools.reduce(Rule.__or__, rules) if len(rules) == len(members) else None
    return _RULES.get(annotation) if isinstance(annotation, type) else None


@dataclass(frozen=True)
class _Identity:
    """A key for a cache. A callable instance may have no hash, or equal another."""

    address: int
    function: Callable[..., Any] = field(compare=False)


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return _parameters(_Identity(id(function), function))


@lru_cache(maxsize=64)
def _parameters(key: _Identity) -> Mapping[str, inspect.Parameter]:
    try:
        shown = dict(inspect.signature(key.function, eval_str=True).parameters)
    except Exception:  # an annotation may be prose, or a type that only type checkers import
        shown = dict(inspect.signature(key.function).parameters)
    # A wrapper shows the signature of what it wraps, but its own defaults are the ones that apply.
    with contextlib.suppress(ValueError):
        for name, own in inspect.signature(key.function, follow_wrapped=False).parameters.items():
            if name in shown and own.default is not own.empty:
                shown[name] = shown[name].replace(default=own.default)
    return shown


def read_words(
    function: Callable[..., Any], values: Mapping[str, Any], prefix: str
) -> dict[str, bool | None]:
    """Return what words such as `no` and `None` mean, where the signature shows that."""
    parameters = parameters_of(function)
    meanings: dict[str, bool | None] = {}
    for name, text in values.items():
        if not (isinstance(text, str) and name in parameters):
            continue
        annotation, default = parameters[name].annotation, parameters[name].default
        rule, word = rule_for(annotation), text.strip().lower()
        if rule.accepts(text) if rule else isinstance(default, str):
            # `str | None = None` takes text, but Python's own spelling still means its default.
            if text == "None" and default is None and rule and rule.accepts("any text"):
                meanings[name] = None
        elif not rule and default is inspect.Parameter.empty:
            continue
        elif word in ("none", "null"):
            meanings[name] = None
        elif word in _TRUTH and (rule.accepts(True) if rule else isinstance(default, bool)):
            if not (word.isdecimal() and rule and rule.accepts(int(word))):
                meanings[name] = _TRUTH[word]
        elif word in ("no", "off", "false") and not rule:
            raise InputError(
                f"{prefix}{name}={text} would arrive as text, which counts as true.\n"
                f"Write false, null or 0. If text is meant, annotate {name} as str."
            )
    return meanings


def check_arguments(function: Callable[..., Any], values: Mapping[str, Any], prefix: str) -> None:
    """Raise InputError for an unknown key, a missing one, or a value of the wrong type."""
    parameters = parameters_of(function).values()
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    if not takes_any and (unknown := values.keys() - named):
        raise unknown_key(prefix + min(unknown), [prefix + known for known in named])
    for name, parameter in named.items():
        if name not in values:
            if parameter.default is parameter.empty:
                raise InputError(f"{prefix}{name} has no default.\nGive it a value.")
        elif (rule := rule_for(parameter.annotation)) and values[name] is not parameter.default:
            rule.check(prefix + name, values[name])


def evaluate_arguments(
    function: Callable[..., Any], values: Mapping[str, Any], prefix: str, d: int
) -> dict[str, float]:
    """Return the value of each argument that is arithmetic in d, unless the argument takes text."""
    parameters, numbers = parameters_of(function), {}
    for name, text in values.items():
        rule, default = _rule_and_default(parameters.get(name))
        if not (isinstance(text, str) and is_arithmetic(text)):
            continue
        if rule.accepts(text) if rule else isinstance(default, str):
            continue
        if not (rule or is_number(default) or (mentions_d(text) and not _is_bare(text))):
            continue
        numbers[name] = exact = formula_value(prefix + name, text, d, whole=False)
        if rule and not rule.accepts(0.5):
            numbers[name] = round(exact)
        # A default such as noise=0 or scale=1 doesn't show that only whole numbers will do.
        elif not rule and type(default) is int and min(default, exact) > 1 and exact % 1:
            numbers[name] = round(exact)
            note(
                f"{prefix}{name}={text} is rounded at d={d}. Annotate it as float to prevent that."
            )
    return numbers


def bare_names(function: Callable[..., Any], values: Mapping[str, Any]) -> list[str]:
    """The arguments that get d or D as text, as nothing shows what they take.

    They once got the number, so their cells have a revision.
    """
    names = []
    for name, text in values.items():
        if mentions_d(text) and _is_bare(text):
            rule, default = _rule_and_default(parameters_of(function).get(name))
            if not (rule or is_number(default) or isinstance(default, str)):
                names.append(name)
    return names


def _is_bare(text: str) -> bool:
    return text.strip().isidentifier()


def _rule_and_default(parameter: inspect.Parameter | None) -> tuple[Rule | None, Any]:
    return (rule_for(parameter.annotation), parameter.default) if parameter else (None, None)


def plain_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the defaults that JSON can hold, as it would give them back."""
    defaults = {}
    for name, parameter in parameters_of(function).items():
        with contextlib.suppress(TypeError, ValueError):
            defaults[name] = json.loads(json.dumps(parameter.default, allow_nan=False))
    return defaults


def given_arguments(
    function: Callable[..., Any],
    given: Mapping[str, Any],
    prefix: str,
    d: int,
    supplied: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the checked keywords for a call: the user's, at this d, and those that we supply."""
    if both := given.keys() & supplied.keys():
        raise InputError(f"{prefix}{min(both)} is passed by hierfeat.\nRemove it.")
    values = {**given, **read_words(function, given, prefix)}
    values |= evaluate_arguments(function, values, prefix, d)
    defaults = {name: getattr(parameters_of(function).get(name), "default", 0) for name in supplied}
    check_arguments(function, values | defaults, prefix)
    return values | dict(supplied)
