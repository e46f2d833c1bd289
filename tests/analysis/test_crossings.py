import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hierfeat.analysis.estimation.points import find_points
from hierfeat.analysis.tables.curves import Curves
from hierfeat.sweeps.planning.stopping import StoppingRule


def point(*seeds, rising=False, threshold=0.2):
    """The point of one d, whose seeds climb the ladder n = 1, 4, 16, ..."""
    rows = [(8, s, 4.0**i, y) for s, values in enumerate(seeds) for i, y in enumerate(values)]
    d, seed, n, value = np.array(rows).T
    return find_points(Curves({}, "m", rising, d, seed.astype(int), n, value), threshold)[0]


@pytest.mark.parametrize(
    ("values", "n_star", "bound"),
    [
        ([0.8, 0.4, 0.1, 0.05], 8, None),
        ([0.8, 0.2, 0.1], 4, None),
        ([0.4, 0.0, -0.1], 2, None),  # no logarithm, so linear
        ([0.8, 0.1, 0.4, 0.1, 0.05], 32, None),  # one lucky rung
        ([0.4, 0.1, 0.1, 1e9, 0.1, 0.1], 2, None),  # a spike, however high
        ([0.4, 0.1, 0.1, 0.9, 0.4, 0.1, 0.1], 512, None),  # a real second descent
        ([0.8, 0.5, 0.3], 16, "lower"),
        ([0.8, 0.1, 0.3], 16, "lower"),
        ([0.1, 0.05], 1, "upper"),
        ([0.5], 1, "lower"),
    ],
)
def test_one_curve(values, n_star, bound):
    found = point(values)
    assert (found.n_star, found.bound) == (pytest.approx(n_star), bound)


def test_a_rising_metric():
    assert point([0.1, 0.7, 0.9], rising=True, threshold=0.8).n_star == pytest.approx(8)
    assert point([0.1, 0.7], rising=True, threshold=0.8).bound == "lower"


EARLY, LATE, NEVER, ALWAYS = [0.4, 0.1, 0.1], [0.4, 0.4, 0.1], [0.4] * 3, [0.1] * 3


@pytest.mark.parametrize(
    ("seeds", "n_star", "bound"),
    [
        ([EARLY, LATE], 4, None),
        ([EARLY, LATE, NEVER], 8, None),  # the censored seed counts, as the slowest
        ([EARLY, LATE, ALWAYS], 2, None),
        ([EARLY, NEVER, NEVER], 16, "lower"),
        ([EARLY, NEVER], 32**0.5, "lower"),
        ([LATE, ALWAYS, ALWAYS], 1, "upper"),
        ([EARLY, LATE, [0.4]], 4, None),  # an unfinished seed says nothing
        ([NEVER, ALWAYS], np.nan, "unknown"),
    ],
)
def test_the_median_over_seeds(seeds, n_star, bound):
    found = point(*seeds)
    assert (found.n_star, found.bound) == (pytest.approx(n_star, nan_ok=True), bound)


@given(st.lists(st.lists(st.floats(0.01, 0.4), min_size=1, max_size=8), min_size=1, max_size=5))
def test_stopping_early_changes_nothing_if_the_curves_stay_beyond(seeds):
    rule = StoppingRule("m", 0.2)
    stopped = [values[: rule.rungs_needed(values)] for values in seeds]
    full = [values + [0.1] * 5 * bool(rule.rungs_needed(values)) for values in stopped]
    a, b = point(*stopped), point(*full)
    assert (a.n_star, a.bound) == (pytest.approx(b.n_star, nan_ok=True), b.bound)
