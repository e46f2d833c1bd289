"""The typical run's learning curve: n* at each of a range of thresholds.

An average at each n would miss n*, and might never cross, as seeds stop once they have crossed.
"""

from collections.abc import Sequence

import numpy as np

from hierfeat.analysis.estimation.criteria import Criterion
from hierfeat.analysis.estimation.points import Point, find_points
from hierfeat.store.table import Floats

LEVELS = 24


def fitted_curves(
    criterion: Criterion, usable: Sequence[Point]
) -> dict[float, tuple[Floats, Floats]]:
    """For each d, the n and the thresholds. A curve passes through its point among `usable`."""
    curves = criterion.curves
    found: dict[float, dict[float, float]] = {d: {} for d in np.unique(curves.d).tolist()}
    values = curves.value[np.isfinite(curves.value)]
    shares = np.linspace(0, 1, LEVELS + 2)[1:-1]
    for level in np.unique(np.quantile(values, shares)).tolist() if values.size else ():
        for point in find_points(curves, level, criterion.success_rate):
            # Where most seeds have stopped, the rest are no fair sample.
            if not point.censored and 2 * point.seeds_censored < point.seeds:
                found[point.d][level] = point.n_star
    anchors = {point.d: float(criterion.level(point.d)) for point in usable}
    for point in usable:
        found[point.d][anchors[point.d]] = point.n_star
    return {d: _in_order(n, anchors.get(d), curves.rising) for d, n in found.items()}


def _in_order(
    n_star: dict[float, float], anchor: float | None, rising: bool
) -> tuple[Floats, Floats]:
    """A harder threshold takes no fewer samples, so noise may not turn the curve back."""
    levels = sorted(n_star, reverse=not rising)
    n, start = np.array([n_star[x] for x in levels]), 0 if anchor is None else levels.index(anchor)
    n[start:] = np.maximum.accumulate(n[start:])
    n[start::-1] = np.minimum.accumulate(n[start::-1])
    return n, np.array(levels)
