"""Whether a decorator may give a function other defaults than its signature shows."""

import dis
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType
from typing import Any

_PADDING = {"EXTENDED_ARG", "PUSH_NULL"}


def may_set_defaults(function: Callable[..., Any]) -> bool:
    """False only if each of its decorators passes its keywords on as they came."""
    return not all(map(_only_forwards, _wrappers(function)))


def _wrappers(layer: Any) -> Iterator[CodeType]:
    """The code of each wrapper that shows another's signature. Those in C set no defaults."""
    while layer is not None:
        layer = layer.__func__ if inspect.ismethod(layer) else layer
        call = layer.__init__ if inspect.isclass(layer) else type(layer).__call__
        runs = next(filter(inspect.isfunction, (layer, call)), None)
        inner = layer.func if isinstance(layer, partial) else getattr(layer, "__wrapped__", None)
        if runs and inner is not None:
            yield runs.__code__
        layer = runs if inner is None and runs is not layer else inner


def _only_forwards(code: CodeType) -> bool:
    """Whether its ** parameter is used as in `f(*args, **kwargs)`, and in no other way."""
    name = inspect.getargs(code).varkw
    steps = [step for step in dis.get_instructions(code) if step.opname not in _PADDING]
    # From Python 3.13, one instruction may load two variables.
    operands = (x.argval if isinstance(x.argval, tuple) else (x.argval,) for x in steps)
    uses = [index for index, names in enumerate(operands) if name and name in names]
    return bool(uses) and all(
        (steps[index - 1].opname, steps[index - 1].arg) == ("BUILD_MAP", 0)
        and [step.opname for step in steps[index + 1 : index + 3]]
        == ["DICT_MERGE", "CALL_FUNCTION_EX"]
        for index in uses
    )
