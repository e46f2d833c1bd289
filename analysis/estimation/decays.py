"""The β in error ~ n^(-β), at one d."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfeat.analysis.estimation.cautions import (
    about_the_runs,
    about_the_tuning,
    limit_binds,
    mostly_met,
)
from hierfeat.analysis.estimation.criteria import Threshold, at_axis, parse_threshold
from hierfeat.analysis.estimation.defaults import FOR_BETA, whole_question
from hierfeat.analysis.estimation.noise import near_the_median
from hierfeat.analysis.estimation.regression import MISFIT_AT_LEAST, Estimate, Line, curvature
from hierfeat.analysis.estimation.rungs import Rungs
from hierfeat.analysis.reading import Source, read_curves
from hierfeat.analysis.tables.curves import Curves
from hierfeat.cells.options.arithmetic import MISTAKES
from hierfeat.errors import InputError
from hierfeat.store.table import Floats

MINIMUM_N = 3
BENT = 2 / 3  # a curve bends if a third of it has under this share of the steepest's slope
FLAT = 1 / 2  # and under this share, that third is a plateau or a floor

Range = tuple[Threshold | None, Threshold | None]  # each a number, arithmetic in d, or no limit
Slope = tuple[float, float, float]  # the first n, the last n, and β between them

# Why a rung is left out of the line.
OUTSIDE = "outside the range"
NOT_POSITIVE = "not positive"
DIVERGED = "mostly diverged"
FEW_SEEDS = "too few seeds"
_LEFT_OUT = {
    NOT_POSITIVE: "some runs are 0 or negative there, which has no logarithm",
    DIVERGED: "half the runs or more diverged there",
    FEW_SEEDS: "half the seeds or more have no value there, and the rest may be no fair sample. "
    "--where can choose the seeds",
}


@dataclass(frozen=True)
class Rung:
    n: float
    value: float | None  # the geometric mean over seeds, if every finite run is positive
    seeds: int  # those with a finite value
    left_out: str | None  # why it is not fitted


@dataclass(frozen=True, eq=False)
class Decay:
    """One group's β at one d. It is None with fewer than three usable n."""

    curves: Curves
    d: float
    n_min: float = 0
    n_max: float = math.inf

    def __repr__(self) -> str:
        if self.beta is None:
            return f"<{self.name}: no β; see .warnings>"
        beta = f"β = {self.rounded(self.beta)} {self.interval}"
        more = f"; {len(self.warnings)} in .warnings" if self.warnings else ""
        return f"<{self.name}: {beta}, n = {self.n_used[0]:g} to {self.n_used[-1]:g}{more}>"

    @property
    def group(self) -> dict[str, Any]:
        return self.curves.group

    @property
    def name(self) -> str:
        place = f", {self.curves.symbol}={self.d:.10g}" if self.curves.has_axis else ""
        return self.curves.name + place

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        """Every n, and the values with a row for each seed that has a run in the range."""
        here = self.curves.d == self.d
        n, column = np.unique(self.curves.n[here], return_inverse=True)
        seeds, row = np.unique(self.curves.seed[here], return_inverse=True)
        values = np.full((len(seeds), len(n)), np.nan)
        values[row, column] = self.curves.value[here]
        counted = ~np.isnan(values[:, self._inside(n)]).all(axis=1)
        return n, values[counted] if counted.any() else values

    def _inside(self, n: Floats) -> NDArray[np.bool_]:
        return (n >= self.n_min * (1 - 1e-9)) & (n <= self.n_max * (1 + 1e-9))

    @cached_property
    def _left_out(self) -> NDArray[np.str_]:
        n, values = self._table
        finite, diverged = np.isfinite(values).sum(axis=0), np.isinf(values).sum(axis=0)
        reasons = {
            OUTSIDE: ~self._inside(n),
            NOT_POSITIVE: (values <= 0).any(axis=0),
            DIVERGED: diverged >= finite.clip(1),
            FEW_SEEDS: 2 * finite <= len(values),
        }
        return np.select(list(reasons.values()), list(reasons), "")

    @cached_property
    def _used(self) -> Rungs:
        n, values = (x[..., self._left_out == ""] for x in self._table)
        finite = np.isfinite(values)
        return Rungs(n, np.log(np.where(finite, values, np.nan))[finite.sum(axis=1) > 1])

    @cached_property
    def _line(self) -> Line | None:
        return self._used.line() if len(self._used.n) >= MINIMUM_N else None

    @cached_property
    def _slope(self) -> Estimate | None:
        if self._line is None:
            return None
        measured = self.has_seed_noise or self.curves.predicted
        return (self._line if measured else self._used.line_of_one_seed()).slope()

    @property
    def beta(self) -> float | None:
        return -self._slope.value if self._slope else None

    @property
    def beta_low(self) -> float | None:
        return -self._slope.high if self._slope else None

    @property
    def beta_high(self) -> float | None:
        return -self._slope.low if self._slope else None

    def rounded(self, slope: float | None) -> str:
        """The β of a language model is near 0.1, where two decimals would say little."""
        return f"{slope:.3f}" if abs(self.beta or 0) < 0.2 else f"{slope:.2f}"

    @property
    def interval(self) -> str:
        return f"[{self.rounded(self.beta_low)}, {self.rounded(self.beta_high)}]"

    @property
    def prefactor(self) -> float | None:
        """The C of error = C n^(-β)."""
        return self._line.coefficient(0).exp().value if self._line else None

    @property
    def n_used(self) -> list[float]:
        return list(self._used.n.tolist()) if self._line else []

    @property
    def fitted(self) -> list[float]:
        """The line's value at each n that was used."""
        return list(np.exp(self._line.y - self._line.residuals).tolist()) if self._line else []

    @property
    def seeds(self) -> int:
        return len(self._used.log_value if self._line else self._table[1])

    @property
    def has_seed_noise(self) -> bool:
        return self._line is not None and self._used.has_seed_noise

    @property
    def runs_diverged(self) -> int:
        """Within the range of n."""
        n, values = self._table
        return int(np.isinf(values[:, self._inside(n)]).sum())

    @cached_property
    def rungs(self) -> list[Rung]:
        """Every n that was run, fitted or not."""
        means = dict(zip(self.n_used, self._line.y, strict=True)) if self._line else {}
        rungs: list[Rung] = []
        for n in np.unique(self.curves.n[here := self.curves.d == self.d]).tolist():
            values = self.curves.value[here & (self.curves.n == n)]
            values, value = values[np.isfinite(values)], None
            if values.size and values.min() > 0:
                value = math.exp(means.get(n, np.log(values).mean()))
            rungs.append(Rung(n, value, len(values), str(self._left_out[len(rungs)]) or None))
        return rungs

    @property
    def local_slopes(self) -> list[Slope]:
        """From each n to the next, also outside the range, as they show where to put that."""
        known = [(rung.n, rung.value) for rung in self.rungs if rung.value]
        pairs = itertools.pairwise(known)
        return [(n, m, (math.log(a) - math.log(b)) / math.log(m / n)) for (n, a), (m, b) in pairs]

    @cached_property
    def thirds(self) -> list[Slope]:
        """β over each third of the fitted n, which is less noisy than the local slopes."""
        if (line := self._line) is None:
            return []
        ends = np.unique(np.linspace(0, len(line.x) - 1, 4).round().astype(int))
        parts = (slice(a, b + 1) for a, b in itertools.pairwise(ends))
        return [
            (self.n_used[x][0], self.n_used[x][-1], -float(np.polyfit(line.x[x], line.y[x], 1)[0]))
            for x in parts
        ]

    @cached_property
    def fits_badly(self) -> bool:
        """Whether the curve strays from one power law by more than the seeds' noise explains."""
        if (line := self._line) is None or np.abs(line.residuals).max() < MISFIT_AT_LEAST:
            return False
        slopes = [beta for _, _, beta in self.thirds]
        # With few seeds, a test for the likeliest misfit sees far more than one for any.
        bend = curvature(line) if len(line.x) > MINIMUM_N else None
        if bend and not bend.low <= 0 <= bend.high and min(slopes) < BENT * max(slopes):
            return True
        if not line.freedom.any():
            return self.curves.predicted or min(slopes) < FLAT * max(slopes)
        # Every seed gives the whole scatter, as in Greenhouse and Geisser's repeated measures.
        return replace(line, freedom=line.freedom * line.scatter_freedom()).fits_badly()

    @cached_property
    def warnings(self) -> list[str]:
        if not (here := self.curves.d == self.d).any():
            return [f"no β: no row has a finite {self.curves.metric}."]
        found = list(self._about_the_line())
        for reason, text in _LEFT_OUT.items():
            if (n := self._table[0][self._left_out == reason]).size:
                found.append(f"{_list_n(n)} left out: {text}.")
        if np.isinf(self._table[1][:, self._left_out == ""]).any():
            found.append("some runs diverged, and β describes only the others.")
        fitted = here & np.isin(self.curves.n, self.n_used)
        found += self._about_the_steps(here)
        return [*found, *about_the_runs(self.curves), *about_the_tuning(self.curves, fitted)]

    def _about_the_steps(self, here: NDArray[np.bool_]) -> Iterator[str]:
        if (limits := self.curves.limits) is None:
            return
        rungs = {n: limits[here & (self.curves.n == n)] for n in self.n_used}
        if bound := {n: rung for n, rung in rungs.items() if mostly_met(rung)}:
            runs = f"the runs at {_list_n(list(bound))}"
            yield limit_binds(runs, np.concatenate(list(bound.values())), "β")

    def _about_the_line(self) -> Iterator[str]:
        if self.beta_low is None:
            yield f"no β: it needs {MINIMUM_N} usable n, and has {len(self._used.n)}."
            return
        if self.fits_badly:
            slopes = [beta for _, _, beta in self.thirds]
            shapes = {"a plateau at the start": slopes[0], "a floor at the end": slopes[-1]}
            flat = " and ".join(x for x, beta in shapes.items() if abs(beta) < FLAT * max(slopes))
            yield (
                f"one power law fits badly{flat and f', with {flat}'} (local slopes "
                f"{', '.join(f'{x:.2f}' for x in slopes)}), so β is an average over these n. "
                "--table points shows each n, and --n-range chooses among them."
            )
        if self.beta_low <= 0:
            yield f"the runs don't show that {self.curves.metric} falls with n."
        if self.curves.predicted:
            yield "from theory, not runs: the interval shows only the misfit of a power law."
        elif not self.has_seed_noise:
            yield (
                f"{'one seed' if self.seeds == 1 else 'every seed has the same curve'}: the "
                "interval rests only on the scatter about the line."
            )
        columns = (x[~np.isnan(x)] for x in self._used.log_value.T)
        tame = near_the_median([np.abs(x - np.median(x)) for x in columns])
        if wild := [n for n, x in zip(self.n_used, tame, strict=True) if not x.all()]:
            yield f"a wild seed at {_list_n(wild)} counts in the mean, and may pull β."


def _list_n(n: Sequence[float] | Floats) -> str:
    if len(n) > 5:
        return f"{len(n)} n from {n[0]:.10g} to {n[-1]:.10g}"
    return "n=" + ",".join(f"{x:.10g}" for x in n)


def _limits(n_range: Range, curves: Curves, d: float) -> tuple[float, float]:
    ends = [None if end is None or end == "" else parse_threshold(end) for end in n_range]
    try:
        low, high = (
            default if end is None else float(at_axis(end, curves, d))
            for end, default in zip(ends, (0.0, math.inf), strict=True)
        )
    except (*MISTAKES, KeyError):
        low = high = math.nan
    # Ends that follow d may cross at some d only, which then has no β.
    follows_d = any(isinstance(end, str) for end in ends)
    if not (low >= 0 and high >= 0) or (low > high and not follows_d):
        raise InputError(
            "the range of n can't be used.\nGive its low and its high end, as numbers or "
            "arithmetic in d: --n-range 1000,50000, or --n-range '8*d,' for no high end."
        )
    return low, high


def fit_beta(
    source: Source, metric: str | None = None, *, n_range: Range = (None, None), **options: Any
) -> list[Decay]:
    """Fit metric ~ n^(-β) at each d of each group. The options are `read_curves`'s.

    `n_range` has the smallest and largest n to fit: numbers, arithmetic in d, or None. A table
    needs no column d.
    """
    if not isinstance(n_range, tuple | list) or len(n_range) != 2:
        raise InputError("the range of n needs two ends.\nGive --n-range LO,HI. One may be empty.")
    asked = whole_question(source, options | {"metric": metric}, FOR_BETA)
    groups = read_curves(source, every_run=True, needs_d=False, **asked)
    name = groups[0].metric
    if groups[0].binary:
        raise InputError(
            f"{name} is only ever 0 or 1, so its runs follow no power law.\n"
            "Give --metric an error, or --threshold in place of --beta."
        )
    if groups[0].rising:
        raise InputError(
            f"{name} rises with n, and β is for an error that falls to 0.\nGive its distance from "
            f"its limit, such as --metric '1-{name}', or else --direction falling."
        )
    return [
        Decay(curves, d, *_limits(n_range, curves, d))
        for curves in groups
        for d in sorted({*curves.d.tolist(), *curves.missing_d})
    ]
