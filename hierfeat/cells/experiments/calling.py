"""Which of a cell's values a user's function is passed, and how."""

import dis
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import Parameter
from typing import Any

from hierfeat.cells.options.signatures import parameters_of, plain_defaults
from hierfeat.cells.options.wrappers import may_set_defaults

AXES = ("d", "n", "seed")  # passed to a function that names them, or has **kwargs
SUPPLIED = (*AXES, "device", "checkpoint_path")  # the last two only to one that names them


@dataclass(frozen=True, eq=False)
class Caller:
    call: Callable[..., Any]  # a function, a partial or a callable instance

    @cached_property
    def named(self) -> dict[str, Parameter]:
        return _named(parameters_of(self.call))

    @cached_property
    def takes_any(self) -> bool:
        return _takes_any(parameters_of(self.call))

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The defaults that are known to apply, as far as a record can hold them."""
        bound = self.call.keywords if isinstance(self.call, partial) else {}
        axes = {key: bound[key] for key in AXES if type(bound.get(key)) is int}
        shown = plain_defaults(self.call)
        return axes | {key: x for key, x in shown.items() if key not in self.unsure_defaults}

    @cached_property
    def unsure_defaults(self) -> dict[str, Any]:
        """Those of the signature that a decorator may replace."""
        if not may_set_defaults(self.call):
            return {}
        outer = (self._outer or {}).values()
        sure = {*SUPPLIED, *(p.name for p in outer if p.default is not p.empty)}
        sure.update(self.call.keywords if isinstance(self.call, partial) else ())
        return {key: x for key, x in plain_defaults(self.call).items() if key not in sure}

    @cached_property
    def _outer(self) -> Mapping[str, Parameter] | None:
        """The parameters of the outermost decorator, or else the function's own."""
        try:
            return inspect.signature(self.call, follow_wrapped=False).parameters
        except ValueError:  # a decorator written in C, such as functools.cache
            return None

    @cached_property
    def supplied(self) -> list[str]:
        """Those of SUPPLIED that it is passed."""
        return [key for key in SUPPLIED if key in self.named] + self.unnamed_axes

    @cached_property
    def unnamed_axes(self) -> list[str]:
        """Those that go to **kwargs, or to a decorator that shows the signature of another."""
        outer = parameters_of(self.call) if self._outer is None else self._outer
        is_open = self.takes_any and _takes_any(outer)
        unnamed = (key for key in AXES if key not in self.named and key not in self._bound)
        return [key for key in unnamed if is_open or key in _named(outer)]

    @cached_property
    def _bound(self) -> set[str]:
        """The parameters that a partial has filled by position."""
        if not isinstance(self.call, partial):
            return set()
        return set(list(_named(parameters_of(self.call.func)))[: len(self.call.args)])

    @cached_property
    def reads_unnamed_axes(self) -> bool:
        """Whether they can change its result. They can't in `def run(d, n, **ignored)`."""
        call = self.call
        if not (self.unnamed_axes and inspect.isfunction(call)) or hasattr(call, "__wrapped__"):
            return bool(self.unnamed_axes)
        ways = {inspect.getargs(call.__code__).varkw, "locals", "vars", "eval", "f_locals"}
        operands = (step.argval for step in dis.get_instructions(call))
        # From Python 3.13, one instruction may load two variables.
        return any(ways.intersection(x if isinstance(x, tuple) else [x]) for x in operands)

    def bind(self, args: Mapping[str, Any], supplied: Mapping[str, Any]) -> Callable[[], Any]:
        """Return the call of one cell."""
        # A default isn't passed back, as JSON may have changed it, from a tuple to a list.
        keywords = {k: v for k, v in args.items() if (k, v) not in self.defaults.items()}
        keywords |= {key: supplied[key] for key in self.supplied}
        positional = (p for p in self.named.values() if p.kind is p.POSITIONAL_ONLY)
        leading = [keywords.pop(p.name, p.default) for p in positional]
        return lambda: self.call(*leading, **keywords)


def _named(parameters: Mapping[str, Parameter]) -> dict[str, Parameter]:
    return {k: p for k, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


def _takes_any(parameters: Mapping[str, Parameter]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in parameters.values())
