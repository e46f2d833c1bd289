"""Fits that differ only in the threshold and in a law's variables, and the laws through them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hierfeat.analysis.estimation.criteria import Threshold, parse_threshold
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.exponents import fit as fit_groups
from hierfeat.analysis.estimation.law_formulas import THRESHOLD, LawFormula
from hierfeat.analysis.estimation.laws import Law, fit_law
from hierfeat.analysis.estimation.points import Point
from hierfeat.analysis.estimation.regression import Estimate
from hierfeat.analysis.reading import Source
from hierfeat.analysis.tables.curves import Curves, group_name
from hierfeat.cells.options.arithmetic import names_in
from hierfeat.errors import InputError
from hierfeat.store.labels import Label, as_list, label_order


@dataclass(frozen=True, eq=False)
class Family:
    """One group, with an exponent in `fits` for each threshold and each value of the variables."""

    group: dict[str, Label]
    fits: Sequence[Exponent]
    formulas: Sequence[LawFormula] = ()

    def __repr__(self) -> str:
        return f"<Family {self.name}: {len(self.fits)} in .fits, {len(self.formulas)} in .laws>"

    @property
    def name(self) -> str:
        return group_name(self.group) + (" (predicted)" if self.fits[0].curves.predicted else "")

    @cached_property
    def _variables(self) -> list[str]:
        """The settings that its laws name."""
        names = (name for formula in self.formulas for name in formula.variables)
        return [x for x in dict.fromkeys(names) if x not in (THRESHOLD, self.fits[0].curves.axis)]

    def labels(self, fit: Exponent) -> dict[str, Label]:
        """What sets one of its fits apart from the others."""
        every = [self._settings(each) for each in self.fits]
        return {x: v for x, v in self._settings(fit).items() if any(e[x] != v for e in every)}

    def predictions(self, law: Law, x: float) -> list[tuple[dict[str, Label], Estimate]]:
        """n* at this value of the axis, for each value of the law's other variables."""
        formula = self.formulas[self.laws.index(law)]
        found = {}
        for fit in self.fits:
            labels = {x: v for x, v in self.labels(fit).items() if x in formula.variables}
            if n_star := law.predict(self.values(fit, x)):
                found[tuple(labels.values())] = labels, n_star
        return list(found.values())

    def _settings(self, fit: Exponent) -> dict[str, Label]:
        return {x: fit.curves.settings[x] for x in self._variables} | {THRESHOLD: fit.threshold}

    def values(self, fit: Exponent, x: float) -> dict[str, Any]:
        """The variables of its laws, for one of its fits at this value of the axis."""
        return self._settings(fit) | {THRESHOLD: float(fit.criterion.level(x)), fit.curves.axis: x}

    @cached_property
    def usable(self) -> list[tuple[Exponent, Point]]:
        return [(fit, point) for fit in self.fits for point in fit.usable]

    @cached_property
    def laws(self) -> list[Law]:
        rows = [self.values(fit, point.d) for fit, point in self.usable]
        runs = [
            (*(row[x] for x in self._variables), p.d)
            for row, (_, p) in zip(rows, self.usable, strict=True)
        ]
        numbers: dict[Any, int] = {}
        curve = np.array([numbers.setdefault(each, len(numbers)) for each in runs], np.intp)
        laws = []
        for formula in self.formulas:
            columns = {name: [row[name] for row in rows] for name in formula.variables}
            if odd := [(x, v) for x, vs in columns.items() for v in vs if not _is_number(v)]:
                name, value = odd[0]
                found = "has no value here" if value is None else f"is {value}, and not a number"
                problem = f"names {name}, which {found}.\nLeave those rows out with --where."
                laws.append(Law(formula.text, problem=problem))
                continue
            arrays = {name: np.array(values, float) for name, values in columns.items()}
            laws.append(fit_law(formula, [point for _, point in self.usable], arrays, curve))
        return laws

    @cached_property
    def warnings(self) -> list[str]:
        """What to know about its laws. Each of its fits has warnings of its own."""
        notes = [
            f"{law.formula} {law.problem}".replace("\n", " ") for law in self.laws if law.problem
        ]
        fitted = [law for law in self.laws if not law.problem]
        varying = dict.fromkeys(name for fit in self.fits for name in self.labels(fit))
        for formula in self.formulas:
            if absent := [name for name in varying if name not in formula.variables]:
                notes.append(
                    f"{formula.text} leaves out {' and '.join(absent)}, which varies here."
                )
            for name in formula.variables:
                if len(name) == 1 and name in self._variables and name not in varying:
                    notes.append(
                        f"{name} in {formula.text} is a column with one value, and no parameter."
                    )
        if any(law.p_value is None for law in fitted):
            notes.append("a law can't be tested without two seeds at some d, to measure the noise.")
        if len(kept := [law.formula for law in fitted if law.rejected is False]) > 1:
            notes.append(
                f"the data can't tell {' from '.join(kept)}: none is rejected. A wider range tells "
                "laws apart sooner than more seeds do."
            )
        if fitted and (bounds := sum(len(fit.points) for fit in self.fits) - len(self.usable)):
            notes.append(f"laws leave out the n* that are only bounds: {bounds}.")
        return notes


def without_threshold(fit: Exponent) -> Curves:
    """Its curves, less the label that `fit_laws` gives to each of several thresholds."""
    group = {x: v for x, v in fit.group.items() if (x, v) != (THRESHOLD, fit.threshold)}
    return replace(fit.curves, group=group)


def _is_number(value: Label) -> bool:
    return isinstance(value, int | float)


def fit_laws(
    source: Source,
    metric: str | None = None,
    thresholds: Threshold | Sequence[Threshold] | None = None,
    laws: str | Sequence[str] = (),
    **options: Any,
) -> list[Family]:
    """Fit laws such as `c*d**k*target.r**j` to each group. The options are `fit`'s."""
    given = np.ravel(np.array([] if thresholds is None else thresholds, object))
    levels = list(dict.fromkeys(map(parse_threshold, given)))
    if not levels and thresholds is not None:
        raise InputError("there is no threshold.\nGive one or more.")
    laws = list(dict.fromkeys(as_list(laws)))
    named = [name for text in laws for name in names_in(text)]
    fits = fit_groups(source, metric, next(iter(levels), None), variables=named, **options)
    levels = levels or [fits[0].threshold]
    formulas = [LawFormula.read(text, fits[0].curves) for text in laws]
    variables = {name for formula in formulas for name in formula.variables}
    members: dict[Any, list[Exponent]] = {}
    for each in fits:
        key = tuple(
            (x, label_order(v)) for x, v in each.curves.settings.items() if x not in variables
        )
        for level in levels:
            labels = each.group | ({THRESHOLD: level} if len(levels) > 1 else {})
            curves = replace(each.curves, group=labels)
            members.setdefault(key, []).append(Exponent(curves, level, each.success_rate))
    groups = list(members.values())
    families = [Family(_labels(g, groups, variables), g, formulas) for g in groups]
    for attempts in zip(*(family.laws for family in families), strict=True):
        if all(law.problem for law in attempts):
            raise InputError(f"--law {attempts[0].formula} {attempts[0].problem}")
    return families


def _labels(
    fits: Sequence[Exponent], groups: Sequence[Sequence[Exponent]], variables: set[str]
) -> dict[str, Label]:
    """A group's labels without the variables, and with any setting that one of those stood for."""
    own = fits[0].curves
    labels = {x: v for x, v in own.group.items() if x not in (*variables, THRESHOLD)}
    for other in (group[0].curves for group in groups):
        if other.predicted == own.predicted and all(
            other.settings[x] == v for x, v in labels.items()
        ):
            differing = [x for x, v in own.settings.items() if other.settings[x] != v]
            labels |= {x: own.settings[x] for x in differing if x not in variables}
    return labels
