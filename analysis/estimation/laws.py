"""A law: a formula for n* with free parameters, fitted to points that may share their runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hierfeat.analysis.estimation.law_formulas import LawFormula
from hierfeat.analysis.estimation.noise import correlations, seed_noise
from hierfeat.analysis.estimation.points import Point
from hierfeat.analysis.estimation.regression import MISFIT_SIGNIFICANCE, Estimate, Regression
from hierfeat.errors import InputError
from hierfeat.store.table import Floats, Integers

_DRAWN, _TRIED = 128, 4  # random starts for the search, and how many of the best it follows
_UNDEFINED = 1e3  # the residual, in log n*, where the formula isn't a positive number
_INDISTINCT = 1e-7  # a singular value of the normalised Jacobian that counts as 0


@dataclass(frozen=True, eq=False)
class Law:
    """A fitted law. One that the points can't fix has a `problem`, and no parameters."""

    formula: str
    parameters: dict[str, Estimate] = field(default_factory=dict)
    p_value: float | None = None  # None where there is one seed, as nothing measures the noise
    problem: str | None = None
    _fit: tuple[LawFormula, Floats, Regression] | None = field(default=None, repr=False)

    @property
    def rejected(self) -> bool | None:
        return None if self.p_value is None else self.p_value < MISFIT_SIGNIFICANCE

    def predict(self, values: Mapping[str, float]) -> Estimate | None:
        """n* at these values of the variables, or None where the law gives no positive number."""
        if self._fit is None:
            return None
        formula, theta, regression = self._fit
        if missing := [name for name in formula.variables if name not in values]:
            raise InputError(f"{self.formula} needs a value of {missing[0]}.\nGive one.")
        columns = {name: np.array([values[name]], float) for name in formula.variables}
        (log_n,), (row,) = formula.log(theta, columns, 1), formula.jacobian(theta, columns, 1)
        if not np.isfinite([log_n, *row]).all():
            return None
        return _moved(regression.predict(row), log_n).exp()


def _moved(estimate: Estimate, value: float, unit: float = 1.0) -> Estimate:
    """The same interval about another value."""
    ends = sorted(value + (end - estimate.value) / unit for end in (estimate.low, estimate.high))
    return Estimate(float(value), *map(float, ends))


def fit_law(
    formula: LawFormula, points: Sequence[Point], columns: Mapping[str, Floats], curve: Integers
) -> Law:
    """Least squares in log n*.

    `columns` holds each variable's value at each point. Points with the same number in `curve` are
    crossings of the same runs.
    """
    names, size = formula.parameters, len(points)
    if size <= len(names):
        return Law(
            formula.text,
            problem=f"has {len(names)} parameters, so it needs {len(names) + 1} points that cross "
            f"the threshold, and there are {size}.\nRun more, or write a number for a parameter.",
        )
    y = np.log([point.n_star for point in points])
    theta, problem = _solve(formula, y, columns)
    jacobian = formula.jacobian(theta, columns, size)
    if problem := problem or _unfixed(formula, jacobian, columns):
        return Law(formula.text, problem=problem)
    regression = Regression(
        jacobian,
        y - formula.log(theta, columns, size),
        *seed_noise(points),
        ladder=np.array([point.slack for point in points]),
        correlation=correlations(points),
        batch=np.unique([point.d for point in points], return_inverse=True)[1],
        curve=curve,
    )
    parameters = {}
    for i, (name, value) in enumerate(zip(names, theta, strict=True)):
        if value > 0 and np.allclose(jacobian[:, i] * value, jacobian[0, i] * value):
            # A factor of the whole law is uncertain by a ratio, as the prefactor is.
            parameters[name] = _moved(regression.coefficient(i), np.log(value), value).exp()
        else:
            parameters[name] = _moved(regression.coefficient(i), value)
    return Law(formula.text, parameters, regression.p_value, None, (formula, theta, regression))


def _solve(
    formula: LawFormula, y: Floats, columns: Mapping[str, Floats]
) -> tuple[Floats, str | None]:
    from scipy import optimize

    def residuals(theta: Floats) -> Floats:
        misses = formula.log(theta, columns, len(y)) - y
        return np.where(np.isfinite(misses), misses, _UNDEFINED)

    def jacobian(theta: Floats) -> Floats:
        return np.nan_to_num(formula.jacobian(theta, columns, len(y)), posinf=0, neginf=0)

    def descend(start: Floats) -> Any:
        return optimize.least_squares(
            residuals, start, jacobian, method="lm", x_scale="jac", ftol=1e-13, xtol=1e-13,
            max_nfev=500,
        )  # fmt: skip

    theta, converged = np.zeros(len(formula.parameters)), True
    if theta.size:
        with np.errstate(all="ignore"):
            # In their logarithms first, as a prefactor may be many powers of ten from 1.
            positive = optimize.least_squares(lambda u: residuals(np.exp(u.clip(-99, 99))), theta)
            rng, shape = np.random.default_rng(0), (_DRAWN, len(theta))
            drawn = rng.normal(1, 2, shape) * 10.0 ** (
                rng.normal(0, 3, shape) * rng.integers(2, size=shape)
            )
            others = sorted(drawn, key=lambda start: np.abs(residuals(start)).sum())[:_TRIED]
            found = [descend(start) for start in (np.exp(positive.x.clip(-99, 99)), *others)]
        least = min(each.cost for each in found)
        best = next(each for each in found if each.cost <= least * (1 + 1e-7) + 1e-20)
        theta, converged = best.x, best.success
    if (residuals(theta) == _UNDEFINED).any():
        return theta, (
            "isn't a positive number at every point, for any parameters that were tried.\n"
            "Check its signs and logarithms."
        )
    if not converged:
        reached = ", ".join(f"{x}={v:.3g}" for x, v in zip(formula.parameters, theta, strict=True))
        return theta, (
            f"doesn't converge: its parameters were still moving at {reached}.\n"
            "Write a number for one of them, or drop a term."
        )
    return theta, None


def _unfixed(formula: LawFormula, jacobian: Floats, columns: Mapping[str, Floats]) -> str | None:
    """Name the parameters that can move without changing the law at any point."""
    if not jacobian.size:
        return None
    jacobian = np.nan_to_num(jacobian, posinf=0, neginf=0)
    scaled = jacobian / np.maximum(np.linalg.norm(jacobian, axis=0), 1e-300)
    _, singular, directions = np.linalg.svd(scaled, full_matrices=False)
    if singular[-1] > _INDISTINCT:
        return None
    loose = np.abs(directions[singular <= _INDISTINCT]).max(axis=0) > 1e-3
    names = " and ".join(name for name, x in zip(formula.parameters, loose, strict=True) if x)
    constant = [name for name in formula.variables if not np.ptp(columns[name])]
    cause = f"{constant[0]} has one value only" if constant else "other values fit just as well"
    return (
        f"has more parameters than the points can fix: {cause}, which leaves {names} free.\n"
        "Vary more, write a number for a parameter, or drop a term."
    )
