"""Links that users type, and the base of the targets that take one."""

import re
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from hierfeat.cells.options import AUTO, FORMULA, setting, whole
from hierfeat.cells.options.arithmetic import MISTAKES, evaluate_formula
from hierfeat.errors import InputError
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.polynomials import MAX_DEGREE, Polynomial
from hierfeat.targets.base import Target

NONLINEARITIES = ("tanh", "relu", "abs", "sign")


@dataclass(frozen=True)
class Formula:
    """A link that is no polynomial: one in z1, z2, ... and in the values of some calls.

    The value of call i is the variable with index -1 - i.
    """

    outer: Polynomial
    calls: tuple[tuple[str, Polynomial], ...]  # a name from NONLINEARITIES, and its argument

    @property
    def variables(self) -> int:
        return max(part.variables for part in (self.outer, *(inner for _, inner in self.calls)))

    def __call__(self, z: Tensor) -> Tensor:
        r = z.shape[1]
        for name, argument in self.calls:
            value = getattr(torch, name)(argument(z))
            z = torch.cat([z[:, :r], value[:, None], z[:, r:]], dim=1)
        return self.outer(z)


@lru_cache(maxsize=256)
def parse_formula(key: str, text: str) -> Polynomial | Formula:
    """Return the non-constant function of z1, z2, ... that `text` spells."""
    calls: list[tuple[str, Polynomial]] = []

    def variable(name: str) -> Polynomial:
        if not re.fullmatch(r"z[1-9][0-9]{0,2}", name):
            raise ValueError(f"{name} is not one of its variables")
        return Polynomial.variable(int(name[1:]) - 1)

    def call(name: str, argument: Polynomial | float) -> Polynomial:
        if Polynomial.of(argument).degree == 0:
            raise ValueError(f"{name} is applied to a constant")
        if (entry := (name, Polynomial.of(argument))) not in calls:
            calls.append(entry)
        return Polynomial.variable(-1 - calls.index(entry))

    def hermite(k: int, argument: Polynomial | float) -> Polynomial:
        return Polynomial.of(argument).hermite(k)

    functions = {name: partial(call, name) for name in NONLINEARITIES}
    functions |= {f"He{k}": partial(hermite, k) for k in range(MAX_DEGREE + 1)}
    cure = f"Write it as in {key}=z1**2+z2*z3, with He1, He2, ..., {', '.join(NONLINEARITIES)}."
    try:
        link = Polynomial.of(evaluate_formula(text, variable, functions))
    except MISTAKES as error:
        reason = f": {error}" if type(error) is ValueError else ""
        raise InputError(
            f"{key}={text} is not a polynomial or other link{reason}.\n{cure}"
        ) from None
    if link.degree == 0:
        raise InputError(f"{key}={text} is constant, so there is nothing to learn.\n{cure}")
    uses_calls = any(index < 0 for monomial, _ in link.terms for index in monomial)
    return Formula(link, tuple(calls)) if uses_calls else link


def parse_link(key: str, text: str) -> Polynomial:
    """The same, for a key that takes only polynomials."""
    if not isinstance(link := parse_formula(key, text), Polynomial):
        raise InputError(f"{key}={text} is not a polynomial.\nWrite it as in {key}=He3(z1)+z1.")
    return link


def link_setting(default: str) -> Any:
    return setting(default, FORMULA, "A function of the features z1, z2, ..., such as He3(z1)")


@dataclass(frozen=True, kw_only=True)
class LinkedTarget(Target):
    """A target whose link is a key."""

    link: str = link_setting("z1**2+z2*z3")
    r: int | str = setting("auto", whole() | AUTO, "Features. auto is as many as the link names.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (used := self.formula.variables) > self.rank:
            raise InputError(
                f"target.link uses z{used}, and target.r is {self.r}.\nUse target.r={used}."
            )

    @property
    def rank(self) -> int:
        return self.formula.variables if self.r == "auto" else int(self.r)

    @property
    def formula(self) -> Polynomial | Formula:
        return parse_formula("target.link", self.link)

    @property
    def polynomial(self) -> Polynomial | None:
        return self.formula if isinstance(self.formula, Polynomial) else None
