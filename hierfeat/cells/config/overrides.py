"""Read KEY=V1,V2 arguments in Hydra's override grammar."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import (
    ChoiceSweep,
    Glob,
    IntervalSweep,
    Override,
    Quote,
    QuotedString,
    RangeSweep,
)
from hydra.errors import HydraException

from hierfeat.cells.options import catalogue
from hierfeat.cells.options.arithmetic import split_arguments
from hierfeat.errors import InputError

MAX_VALUES = 1_000_000
SWEEP_FUNCTION = re.compile(
    r"\s*(range|choice|interval|glob|sort|shuffle|tag|int|float|str|bool)\("
)

Options = Callable[[str], list[str]]  # gives a config group's options


@dataclass(frozen=True)
class Span:
    """The ends of an `interval(LO,HI)`. Each is an int where it was written as one."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"interval({self.low},{self.high})"


def read_span(key: str, text: str) -> Span | None:
    """Return None if the text is no interval. Hydra's own would make floats of whole numbers."""
    if not re.match(r"\s*interval\(", text):
        return None
    match = re.fullmatch(r"\s*interval\(([^,]*),([^,]*)\)\s*", text)
    try:
        ends = match.groups() if match else ()
        low, high = (int(end) if end.strip().isdecimal() else float(end) for end in ends)
    except ValueError:
        raise InputError(
            f"{key}={text} is not an interval.\nGive two numbers, as in {key}=interval(16,256)."
        ) from None
    return Span(low, high)


def no_grid(argument: str) -> InputError:
    """The error for an interval where a list of values is needed."""
    return InputError(
        f"{argument} is not a finite list.\n"
        "List the values, or use `hierfeat measure`, which chooses them within an interval."
    )


@functools.cache
def _parser() -> OverridesParser:
    """Hydra's, but sorting a range's values: Hydra 1.3 moves its ends, and so changes them."""
    functions = create_functions()
    sort = functions.functions["sort"]

    def listed(item: Any) -> Any:
        return ChoiceSweep(list=_range(item)) if isinstance(item, RangeSweep) else item

    def sort_values(*items: Any, **named: Any) -> Any:
        return sort(*map(listed, items), **{key: listed(item) for key, item in named.items()})

    functions.functions["sort"] = sort_values
    return OverridesParser(functions)


def _range(sweep: RangeSweep) -> list[Any]:
    """In exact decimal arithmetic, so that it holds 0.3 and leaves out its end."""
    ends = sweep.start, sweep.stop, sweep.step
    if not (sweep.step and all(type(x) is int or math.isfinite(x or 0) for x in ends)):
        raise ValueError("a range needs finite ends, and a step that isn't 0")
    start, stop, step = (Fraction(str(x)) for x in ends)
    if not 0 < (count := math.ceil((stop - start) / step)) <= MAX_VALUES:
        raise ValueError(f"a range must give from 1 to {MAX_VALUES:,} values")
    if all(type(x) is int for x in ends):
        return list(range(int(start), int(stop), int(step)))
    scale = start.denominator * step.denominator
    first, stride = int(start * scale), int(step * scale)
    return [(first + index * stride) / scale for index in range(count)]


def quote_arithmetic(argument: str) -> str:
    """Quote values such as (d+2)*8 or z1^2, which Hydra's grammar admits only in quotes."""
    key, _, values = argument.partition("=")
    if SWEEP_FUNCTION.match(values) or not re.fullmatch(
        r"[\w\s.,+\-*/^()~]*[\^()~][\w\s.,+\-*/^()~]*", values
    ):
        return argument
    quoted = (
        f"'{value}'" if re.search(r"[\^()~]", value) else value for value in split_arguments(values)
    )
    return f"{key}={','.join(quoted)}"


def parse_overrides(
    arguments: Sequence[str], options: Options = catalogue.options
) -> dict[str, list[Any]]:
    """Return each key's values. A later argument replaces an earlier one, as in Hydra."""
    overrides = {}
    for argument in arguments:
        try:
            override = _parser().parse_override(quote_arithmetic(argument))
            if isinstance(override.value(), IntervalSweep):
                raise no_grid(argument)
            overrides[override.get_key_element().lstrip("+")] = _values(override, options)
        except InputError:
            raise
        except (HydraException, ValueError, RecursionError) as error:
            raise _refusal(argument, error) from None
    return overrides


def _refusal(argument: str, error: Exception) -> InputError:
    reason = str(error).partition("\n")[0].rstrip(".")
    if isinstance(error, ValueError) or "while evaluating" in reason:
        reason = reason.rpartition("': ")[2]
        return InputError(f"{argument} can't be used: {reason}.\nChange it, or list the values.")
    return InputError(
        f"{argument} is not of the form KEY=VALUE or KEY=V1,V2.\n"
        "Put a value with special characters in quotes, as in \"key='a=b'\"."
    )


def _values(override: Override, options: Options) -> list[Any]:
    if override.is_delete():
        raise ValueError("it deletes a key, and every key is needed")
    value, key = override.value(), override.key_or_group
    if not override.is_sweep_override():
        return [value]
    if isinstance(value, RangeSweep):
        return _range(value)
    if isinstance(value, Glob):
        if not (names := options(key)):
            raise ValueError(f"glob chooses among a config group's options, and {key} is no group")
        if not (found := value.filter(names)):
            raise ValueError(f"it matches none of {', '.join(names)}")
        return list(found)
    if not (values := [_plain(item) for item in override.sweep_iterator()]):
        raise ValueError("it gives no values")
    return values


def spell(value: Any) -> str:
    """Write a value so that Hydra reads it back."""
    if isinstance(value, list):
        return f"[{','.join(map(spell, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        return QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else repr(value)


def refuse_hydra_key(key: str) -> None:
    """Say what to type in place of a key that other Hydra apps take."""
    group = re.split("[./]", key)[0]
    if group == "experiment":
        cure = "Give a sweep's name or file first, as in `hierfeat sweep my_experiment.yaml d=8`."
    elif group == "defaults":
        cure = "Choose each option with a line such as `trainer: ntk`."
    elif group != "hydra":
        return
    elif "launcher" in key:
        cure = "Use cluster=slurm, with keys such as cluster.partition."
    elif "dir" in key:
        cure = "Use store=FOLDER."
    else:
        cure = "Remove it, or use `hierfeat run -m`, which takes Hydra's keys."
    raise InputError(f"{key} is not one of hierfeat's keys.\n{cure}")


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def argument_table(key: str) -> str:
    """Return `trainer.model_args` for `trainer.model_args.width`, and any other key as it is.

    No config file lists the entries of such a table: the user's own code decides them.
    """
    match = re.match(r"(\w+\.\w+_args)\.", key)
    return match[1] if match else key
