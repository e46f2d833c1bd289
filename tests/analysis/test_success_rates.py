import math
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hierfeat import InputError, fit

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
COLUMNS = ["d", "n", "seed", "success"]


def outcomes(chance, seeds=200, dimensions=(16, 64, 256)):
    rng = np.random.default_rng(0)
    rows = [
        (d, round(n), seed, rng.random() < chance(d, round(n)))
        for d in dimensions
        for n in np.geomspace(2 * d, 50 * d, 25)
        for seed in range(seeds)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def sharpening(d, n):
    return 1 / (1 + (10 * d / n) ** (d**0.5 / 2))


def test_the_threshold_is_a_chance_and_the_width_shrinks():
    table = outcomes(sharpening)
    (high,), (middle,) = (fit(table, "success", chance) for chance in (0.9, 0.5))
    for point in high.points:
        assert point.n_star == pytest.approx(10 * point.d * 9 ** (2 / point.d**0.5), rel=0.1)
        assert point.width == pytest.approx(81 ** (2 / point.d**0.5), rel=0.15)
    assert (high.k, middle.k) == pytest.approx((0.70, 1), abs=0.04)


def test_a_threshold_of_one_is_still_the_median_crossing():
    (result,) = fit(outcomes(sharpening, seeds=9), "success", 1)
    assert not result.criterion.pooled
    assert result.k == pytest.approx(1, abs=0.2)


def test_a_chance_that_never_gets_there_is_a_bound():
    table = outcomes(lambda d, n: 0.7 * sharpening(d, n), dimensions=(64, 128, 256))
    (result,) = fit(table, "success", 0.9)
    assert [point.bound for point in result.points] == ["lower"] * 3
    assert "levels off too low" in " ".join(result.warnings)
    assert fit(table, "success", 0.35)[0].points[0].n_star == pytest.approx(640, rel=0.05)


def test_a_jump_lies_between_its_rungs_only_if_enough_seeds_ran_them():
    rows = [(8, n, seed, n > 300) for n in (16, 32, 256, 512) for seed in range(20)]
    table = pd.DataFrame(rows, columns=COLUMNS)
    (point,) = fit(table, "success", 0.9)[0].points
    assert (point.n_star_low, point.n_star_high) == pytest.approx((256, 512))
    (point,) = fit(table[(table.n < 100) | (table.seed == 0)], "success", 0.9, rising=True)[
        0
    ].points
    assert point.censored or point.n_star_high > 512


def test_a_success_rate_of_an_error_and_a_threshold_in_d():
    rng = np.random.default_rng(0)
    rows = [
        (d, round(n), seed, d / round(n) * math.exp(0.3 * rng.standard_normal()))
        for d in (8, 16, 32)
        for n in np.geomspace(d**2 / 3, 5 * d**2, 12)
        for seed in range(100)
    ]
    table = pd.DataFrame(rows, columns=[*COLUMNS[:3], "error"])
    (usual,), (half,), (most,) = (
        fit(table, "error", "1/d", success_rate=p) for p in (None, 0.5, 0.9)
    )
    assert usual.k == half.k == pytest.approx(2, abs=0.1)
    assert [p.n_star / p.d**2 for p in most.points] == pytest.approx([1.47] * 3, rel=0.1)
    for threshold, rate, cause in (("1/r", None, "arithmetic in d"), (0.1, 90, "between 0 and 1")):
        with pytest.raises(InputError, match=cause):
            fit(table, "error", threshold, success_rate=rate)


@pytest.mark.parametrize("row", ["n* at 0.5, afresh, stop early", "n* at 0.5, nested, stop early"])
def test_stopping_early_adds_no_bias(row, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(BENCHMARKS), *sys.path])
    score_row = runpy.run_path(str(BENCHMARKS / "coverage_of_laws.py"))["score_row"]
    coverage, bias, _, _ = score_row(row, 100, 0)
    assert coverage >= 0.88  # three standard errors below 95%
    assert abs(bias) < 0.025
