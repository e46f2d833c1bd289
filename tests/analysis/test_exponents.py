import math
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hierfeat.analysis import compare, fit
from hierfeat.analysis.estimation.noise import _median_variance

simulation = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage_of_k.py"))


def fit_one(table, threshold=0.3):
    (result,) = fit(table, "test_mse", threshold)
    return result


@pytest.mark.slow
@pytest.mark.parametrize("name", simulation["DESIGNS"])
def test_the_interval_covers_a_known_k(name):
    coverage, bias, _ = simulation["score_k"](simulation["DESIGNS"][name], sweeps=1000, seed=0)
    assert 0.90 <= coverage <= 0.99
    assert abs(bias) < 0.05


def test_every_estimate_of_an_exact_power_law(power_law):
    result = fit_one(power_law(3.5))
    assert [point.n_star for point in result.points] == pytest.approx(
        [d**3.5 for d in (8, 12, 16, 24)]
    )
    estimates = [result.k, result.k_low, result.k_high, result.collapse.k]
    estimates += [k for _, _, k in result.local_slopes] + [f.k for f in result.by_threshold]
    assert len(estimates) > 12
    assert estimates == pytest.approx([3.5] * len(estimates))
    assert result.predict(100).value == pytest.approx(1e7)
    assert result.warnings == []


def test_one_seed_gives_the_textbook_interval_and_says_so(power_law):
    result = fit_one(power_law(seeds=1, noise=0.02))
    line = stats.linregress(*np.log([(point.d, point.n_star) for point in result.points]).T)
    half = stats.t.ppf(0.975, 2) * line.stderr
    assert (result.k_low, result.k_high) == pytest.approx((line.slope - half, line.slope + half))
    assert "one seed" in " ".join(result.warnings)


@pytest.mark.parametrize("count", range(1, 9))
def test_the_variance_of_a_median(count):
    medians = np.median(np.random.default_rng(0).standard_normal((100_000, count)), axis=1)
    assert _median_variance(count) == pytest.approx(medians.var(), rel=0.02)


def test_k_follows_the_threshold_where_steepness_grows_with_d(power_law):
    # n = d^3 (0.3/mse)^(log d) makes k = 3 + log(0.3/mse).
    table = power_law()
    table["test_mse"] = 0.3 * (table.d**3 / table.n) ** (1 / np.log(table.d))
    others = fit_one(table).by_threshold
    assert len(others) > 5
    assert [f.k for f in others] == pytest.approx([3 + math.log(0.3 / f.threshold) for f in others])


def test_a_bend_is_flagged(power_law):
    table = power_law(noise=0.02)
    table["test_mse"] *= np.exp(np.log(table.d / 8) ** 2)
    result = fit_one(table)
    assert result.fits_badly
    assert "fits badly" in result.warnings[0]
    assert not fit_one(power_law(noise=0.2)).fits_badly


def test_a_wild_seed_neither_moves_k_nor_swamps_its_interval(power_law):
    table = power_law(seeds=5, noise=0.05)
    table.loc[(table.seed == 0) & (table.d == 24), "test_mse"] *= 10
    result = fit_one(table)
    assert 2.8 < result.k_low < 3 < result.k_high < 3.2
    assert "wild seed at d=24" in " ".join(result.warnings)


def test_a_floor_gives_a_bound_that_contradicts_the_line(power_law):
    table = power_law()
    table.loc[table.d == 24, "test_mse"] += 0.4
    result = fit_one(table)
    assert result.k == pytest.approx(3)
    assert (result.points[-1].bound, result.points[-1].n_star) == ("lower", 4**11)
    assert "the bound at d=24 contradicts" in " ".join(result.warnings)
    assert "nearly flat at d=24" in " ".join(result.warnings)


def test_curves_that_barely_leave_their_plateau_have_no_k_at_any_threshold(power_law):
    table = power_law()
    table["test_mse"] = 1 - np.log(table.n) / table.d**6 * 8000
    assert fit_one(table).by_threshold == []


def test_a_jump_between_two_rungs_is_flagged(power_law):
    table = power_law()
    table["test_mse"] = np.where(table.test_mse > 0.3, 0.9, 1e-12)
    result = fit_one(table)
    assert "jump the threshold in one rung at d=8,12,16,24" in " ".join(result.warnings)
    assert result.by_threshold[0].threshold > 0.01


@pytest.mark.parametrize("rungs", [(1, 2), (0, 1, 2, 3)])
def test_how_deep_a_jump_goes_does_not_move_its_crossing(rungs):
    rows = [
        (d, 100 * d**2 * 2**rung, 0, 1.1 if rung < 2 else depth)
        for d, depth in ((8, 1e-12), (16, 1e-6), (32, 1e-3))
        for rung in rungs
    ]
    result = fit_one(pd.DataFrame(rows, columns=["d", "n", "seed", "test_mse"]))
    assert [x.n_star / x.d**2 for x in result.points] == pytest.approx([100 * 2**1.5] * 3)


def test_a_steep_power_law_is_no_jump():
    rows = [(d, 2**i, 0, 0.3 * (3 * d / 2**i) ** 10) for d in (8, 16, 32) for i in range(2, 9)]
    result = fit_one(pd.DataFrame(rows, columns=["d", "n", "seed", "test_mse"]))
    assert [x.n_star / x.d for x in result.points] == pytest.approx([3] * 3)


@pytest.mark.parametrize("step", [1.02, 1.25, 2])
def test_the_interval_holds_every_k_that_a_jump_allows(step):
    rows = [
        (d, round(1000 * d**2 * step**rung), seed, 0.9 if rung < 2 else 1e-12)
        for d in (8, 16, 32, 64)
        for seed in range(3)
        for rung in range(4)
    ]
    result = fit_one(pd.DataFrame(rows, columns=["d", "n", "seed", "test_mse"]))
    assert result.k == pytest.approx(2, abs=1e-3)
    most = math.log(step) / math.log(64 / 8)  # from one end of the step to the other
    assert 2 - 1.5 * most < result.k_low < 2 - most
    assert 2 + most < result.k_high < 2 + 1.5 * most
    for point in result.points:
        ends = [1000 * point.d**2 * step**rung for rung in (1, 2)]
        assert [point.n_star_low, point.n_star_high] == pytest.approx(ends, rel=1e-4)
    assert ("jump the threshold" in " ".join(result.warnings)) == (step == 2)


def test_too_few_d_give_no_k_and_the_cells_to_run(power_law):
    table = power_law(d=(8, 12, 16))
    result = fit_one(table[(table.n <= 1024) | (table.d < 16)])
    assert (result.k, result.collapse, result.predict(64)) == (None, None, None)
    assert result.next_cells == ["d=16 n=2048,4096"]
    (warning,) = result.warnings
    assert "Run next: d=16 n=2048,4096" in warning
    for target, advised in (("power_sum", ["d=12", "d=16"]), ("multi_index", ["d=10", "d=13"])):
        cells = fit_one(power_law(d=[8], target=target)).next_cells
        assert [x.split()[0] for x in cells] == advised


def test_noise_that_two_methods_share_cancels_in_their_difference(power_law):
    def difference(rng):
        tables = [power_law(4, noise=0.3, method="a"), power_law(3, noise=0.3, rng=rng, method="b")]
        return compare(*fit(pd.concat(tables), "test_mse", 0.3)).k

    shared, separate = difference(rng=0), difference(rng=1)
    assert (shared.low, shared.high) == pytest.approx((1, 1), abs=1e-3)
    assert separate.low < 1 < separate.high
    assert separate.high - separate.low > 0.5


def test_methods_are_compared_only_on_the_d_they_share(power_law):
    tables = [power_law(method="a"), power_law(d=(16, 24, 32), method="b")]
    difference = compare(*fit(pd.concat(tables), "test_mse", 0.3))
    assert (difference.k, difference.d) == (None, (16, 24))
