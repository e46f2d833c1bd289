"""The k in n* ~ d^k, and the estimates that show how far to trust it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hierfeat.analysis.estimation.cautions import MINIMUM_D, list_asides, list_cautions, next_cells
from hierfeat.analysis.estimation.criteria import (
    Criterion,
    Threshold,
    parse_threshold,
    threshold_text,
)
from hierfeat.analysis.estimation.defaults import FOR_K, whole_question
from hierfeat.analysis.estimation.fitted_curves import fitted_curves
from hierfeat.analysis.estimation.noise import seed_noise
from hierfeat.analysis.estimation.points import Point, find_points
from hierfeat.analysis.estimation.regression import (
    Estimate,
    Line,
    corrected,
    exponent_of,
    line_of_ratios,
    line_through,
    with_interval,
)
from hierfeat.analysis.reading import Source, read_curves
from hierfeat.analysis.tables.curves import Curves
from hierfeat.analysis.tables.names import normal_name
from hierfeat.errors import InputError
from hierfeat.store.goal import Goal
from hierfeat.store.labels import is_meant
from hierfeat.store.limits import LENGTH
from hierfeat.store.table import Floats

OTHER_THRESHOLDS = 11
OTHER_CHANCES = (0.1, 0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True)
class Collapse:
    """The k that best lays the curves on one another when drawn against n/d^k."""

    k: float
    spread: float  # the root mean square distance left between them, in log n


@dataclass(frozen=True)
class TunedKey:
    """A tuned key's value at each d, and the exponent with which that follows d."""

    values: dict[float, float]
    exponent: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def through(cls, values: dict[float, float]) -> "TunedKey":
        if len(values) < MINIMUM_D:
            return cls(values)
        return cls(values, *astuple(exponent_of(list(values), list(values.values()))))


@dataclass(frozen=True)
class Difference:
    """One group's k minus another's, both over the `d` at which both cross."""

    k: Estimate | None
    d: tuple[float, ...]
    k_corrected: Estimate | None = None  # the same for the corrected k, which needs four d

    @property
    def is_separation(self) -> bool:
        """Whether the two k differ, and not just by a term in 1/d that fades as d grows."""
        if self.k is None or self.k_corrected is None:
            return False
        return (
            min(self.k.low, self.k_corrected.low) > 0 or max(self.k.high, self.k_corrected.high) < 0
        )

    @property
    def verdict(self) -> str:
        if self.is_separation:
            return "a separation is shown"
        if self.k is None or self.k.low <= 0 <= self.k.high:
            return "no separation is shown"
        if self.k_corrected is None:
            return "no separation is shown: three d can't rule out an effect of small d"
        return "no separation is shown: small d may explain the difference"


@dataclass(frozen=True, eq=False)
class Exponent:
    """One group's exponent at one threshold. It is None with fewer than three usable d."""

    curves: Curves
    threshold: Threshold
    success_rate: float | None = None
    criterion: Criterion = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "threshold", parse_threshold(self.threshold))
        criterion = Criterion(self.curves, self.threshold, self.success_rate)
        object.__setattr__(self, "criterion", criterion)

    def __repr__(self) -> str:
        where = f"{self.curves.metric} {threshold_text(self.threshold)}"
        if self.k is None:
            return f"<{self.curves.name}: no k at {where}; see .warnings>"
        span = f"{self.curves.symbol} = {self.usable[0].d:g} to {self.usable[-1].d:g}"
        more = f"; {len(self.warnings)} in .warnings" if self.warnings else ""
        k = f"k = {self.k:.2f} [{self.k_low:.2f}, {self.k_high:.2f}]"
        return f"<{self.curves.name}: {k} at {where}, {span}{more}>"

    @property
    def group(self) -> dict[str, Any]:
        return self.curves.group

    @property
    def goal(self) -> Goal:
        """The goal at the largest d, which is the same at all unless the threshold is a formula."""
        return self.curves.goal(self.criterion.level(self.curves.d.max(initial=1)))

    @cached_property
    def points(self) -> list[Point]:
        points = find_points(self.curves, self.threshold, self.success_rate)
        return _with_intervals(points, self.curves.predicted)

    @cached_property
    def usable(self) -> list[Point]:
        """The points that aren't censored, which are the ones that k is fitted to."""
        return [point for point in self.points if not point.censored]

    @cached_property
    def _line(self) -> Line | None:
        return line_through(self.usable) if len(self.usable) >= MINIMUM_D else None

    @cached_property
    def _slope(self) -> Estimate | None:
        return self._line.slope() if self._line else None

    @property
    def k(self) -> float | None:
        return self._slope.value if self._slope else None

    @property
    def k_low(self) -> float | None:
        return self._slope.low if self._slope else None

    @property
    def k_high(self) -> float | None:
        return self._slope.high if self._slope else None

    @cached_property
    def prefactor(self) -> Estimate | None:
        """The C of n* = C d^k."""
        return self._line.coefficient(0).exp() if self._line else None

    @cached_property
    def k_corrected(self) -> Estimate | None:
        """The k of log n* = c + k log d + a/d. It needs four usable d."""
        return corrected(self._line) if self._line and len(self.usable) > MINIMUM_D else None

    @property
    def fits_badly(self) -> bool:
        """Whether n* strays from one power law by more than the seeds' noise explains."""
        return self._line is not None and self._line.fits_badly()

    @property
    def local_slopes(self) -> list[tuple[float, float, float]]:
        """(d, the next usable d, the slope between them)."""
        pairs = zip(self.usable, self.usable[1:], strict=False)
        return [(a.d, b.d, math.log(b.n_star / a.n_star) / math.log(b.d / a.d)) for a, b in pairs]

    @cached_property
    def tuned(self) -> dict[str, TunedKey]:
        """The keys that `measure` tuned."""
        chosen = self.curves.chosen
        return {key: TunedKey.through(chosen[key]) for key in chosen if key != LENGTH}

    @cached_property
    def cautions(self) -> list[str]:
        """Those of the warnings that a reader must know before quoting k."""
        return list_cautions(self.criterion, self.points, self._line)

    @cached_property
    def warnings(self) -> list[str]:
        return self.cautions + list_asides(self.criterion, self.points, self._line)

    @property
    def next_cells(self) -> list[str]:
        """Overrides for `hierfeat sweep` that would bring a missing k within reach."""
        return next_cells(self.curves, self.points)

    def predict(self, d: float) -> Estimate | None:
        """The n* at another d, if the power law goes on."""
        if not 0 < d < math.inf:
            raise InputError(f"n* can't be predicted at d={d:g}.\nGive a positive d.")
        return self._line.at(math.log(d)).exp() if self._line else None

    @cached_property
    def by_threshold(self) -> list["Exponent"]:
        """The fits that have a k, at this threshold and others across the curves' range."""
        levels = [level for level in _levels(self.criterion) if level != self.threshold]
        fits = [Exponent(self.curves, level, self.success_rate) for level in levels]
        return sorted((f for f in [self, *fits] if f.k is not None), key=lambda f: f.threshold)

    @cached_property
    def fitted_curves(self) -> dict[float, tuple[Floats, Floats]]:
        """For each d, the n and the metric along the typical run's curve."""
        return fitted_curves(self.criterion, self.usable)

    @cached_property
    def collapse(self) -> Collapse | None:
        """Least squares on the horizontal distances, at the levels that every usable d reaches.

        Vertical distances would compare averages over seeds, which early stopping biases.
        """
        d = [point.d for point in self.usable]
        levels = [{p.d: p.n_star for p in other.usable} for other in self.by_threshold]
        table = [[n_star[each] for each in d] for n_star in levels if n_star.keys() >= set(d)]
        if self._line is None or len(table) < 2:
            return None
        log_n = np.log(table)
        k = float(log_n.mean(axis=0) @ self._line.slope_weights)
        return Collapse(k, math.sqrt((log_n - k * np.log(d)).var(axis=1).mean()))


def _with_intervals(points: list[Point], predicted: bool) -> list[Point]:
    """Give each point its interval. With one seed, the scatter about the line is the noise."""
    found = {}
    if usable := [point for point in points if not point.censored]:
        variance, freedom = seed_noise(usable)
        if not freedom.any() and not predicted and len(usable) >= MINIMUM_D:
            line = line_through(usable)
            variance, freedom = variance + line.scatter, freedom + line.spare
        for point, *noise in zip(usable, variance, freedom, strict=True):
            if predicted or freedom.any():
                log_n = with_interval(0.0, noise[0], noise[1], np.array(point.slack)).exp()
                found[point] = point.n_star * log_n.low, point.n_star * log_n.high
    results = []
    for point in points:
        bounds = [point.n_star if point.bound == side else None for side in ("lower", "upper")]
        low, high = found.get(point, bounds)
        results.append(replace(point, n_star_low=low, n_star_high=high))
    return results


def _levels(criterion: Criterion) -> list[float]:
    """Thresholds inside the range that the curves of at least three d span."""
    curves, threshold = criterion.curves, criterion.threshold
    if isinstance(threshold, str) or (criterion.pooled and not criterion.is_chance):
        return []
    if curves.binary:
        return list(OTHER_CHANCES) if criterion.is_chance else []
    d = curves.d[curves.starts]
    if len(distinct := np.unique(d)) < MINIMUM_D:
        return []
    if not (finite := curves.value[np.isfinite(curves.value)]).size:
        return []
    ends = curves.value[[curves.starts, curves.ends]].clip(finite.min(), finite.max())
    spans = np.sort([np.median(ends[:, d == each], axis=1) for each in distinct], axis=1)
    low, high = np.sort(spans[:, 0])[MINIMUM_D - 1], np.sort(spans[:, 1])[-MINIMUM_D]
    if high - low <= np.ptp(spans) / 10:  # curves that barely leave their plateau
        return []
    if 0 < threshold < high and low >= 0 and not curves.rising:
        low = max(low, threshold / 30)  # an exact method falls all the way to rounding error
    space = np.geomspace if low > 0 and not curves.rising else np.linspace
    levels = space(low, high, OTHER_THRESHOLDS + 2)[1:-1].tolist()
    return sorted({float(f"{level:.4g}") for level in levels})


def fit(
    source: Source,
    metric: str | None = None,
    threshold: Threshold | None = None,
    *,
    success_rate: float | None = None,
    **options: Any,
) -> list[Exponent]:
    """Fit each group of a store, a file or a DataFrame. The options are `read_curves`'s.

    Without a metric or a threshold, it asks what `measure` asked of the store.
    """
    given = {"metric": metric, "threshold": threshold, "success_rate": success_rate}
    asked = whole_question(source, options | given, FOR_K)
    level = asked["threshold"] = parse_threshold(asked["threshold"])
    share = asked["success_rate"]
    groups = read_curves(source, every_run=share not in (None, 0.5), **asked)
    return [Exponent(curves, level, share) for curves in groups]


def compare(first: Exponent, second: Exponent) -> Difference:
    """Return first's k minus second's. As k moves with d, both are refitted on the d they share."""
    shared = {point.d for point in first.usable} & {point.d for point in second.usable}
    if len(shared) < MINIMUM_D:
        return Difference(None, tuple(sorted(shared)))
    a, b = ([point for point in each.usable if point.d in shared] for each in (first, second))
    line = line_of_ratios(a, b)
    k_corrected = corrected(line) if len(shared) > MINIMUM_D else None
    return Difference(line.slope(), tuple(sorted(shared)), k_corrected)


def choose_baseline(fits: Sequence[Exponent], labels: Mapping[str, str]) -> Exponent | None:
    """The one group with these labels or, given none, the first group that has a k."""
    if not labels:
        return next((each for each in fits if each.k is not None), None)

    def has(fit: Exponent, name: str, typed: str) -> bool:
        pairs = fit.group.items()
        return any(normal_name(x) == normal_name(name) and is_meant(v, typed) for x, v in pairs)

    matches = [fit for fit in fits if all(has(fit, *pair) for pair in labels.items())]
    if len(matches) != 1:
        example = " ".join(f"{name}={value}" for name, value in fits[0].group.items())
        raise InputError(
            f"--baseline matches {len(matches)} groups, and must match one.\n"
            + (f"Give a group's labels, such as {example}." if example else "Remove it.")
        )
    return matches[0]
