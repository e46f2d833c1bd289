"""Problems whose thresholds are known exactly, fitted from simulated or real runs.

Each tolerance is the fit's own interval. As there are dozens of checks, `covers` widens it from 95%
to 99.9%. Its `within` is the precision that the runs should give, so a vague interval fails too.
"""

import bisect
import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

from hierfeat import fit, fit_laws
from hierfeat.analysis.estimation.regression import Estimate

WIDER = special.ndtri(0.9995) / special.ndtri(0.975)


def covers(estimate, truth, within):
    below, above = estimate.value - estimate.low, estimate.high - estimate.value
    assert estimate.value - WIDER * below <= truth <= estimate.value + WIDER * above
    assert (below + above) / 2 < within


def n_star(point):
    assert not point.censored
    return Estimate(point.n_star, point.n_star_low, point.n_star_high)


def slope(exponent):
    return Estimate(exponent.k, exponent.k_low, exponent.k_high)


def ladder(low, high, rungs):
    return np.unique(np.geomspace(low, high, rungs).round().astype(int))


def grid(d, n, seeds):
    """A row for each seed and n."""
    return pd.DataFrame({"d": d, "n": np.tile(n, seeds), "seed": np.repeat(range(seeds), len(n))})


def separations(d, size, n, seeds, nested=False):
    """Whether n random labels are separable in `size` dimensions (Cover 1965).

    That is as likely as fewer than `size` heads in n - 1 tosses. Nested runs share their tosses.
    """
    rng = np.random.default_rng([d, size])
    if nested:
        heads = rng.binomial(np.diff(n, prepend=1), 0.5, (seeds, len(n))).cumsum(axis=1)
    else:
        heads = rng.binomial(n - 1, 0.5, (seeds, len(n)))
    return grid(d, n, seeds).assign(separable=(heads < size).ravel())


def separable_until(size, chance):
    return optimize.brentq(
        lambda n: special.betainc(n - size, size, 0.5) - chance, size + 1e-9, 1e9
    )


@pytest.fixture(scope="module", params=["fresh", "nested"])
def planes(request):
    nested, dimensions = request.param == "nested", (8, 12, 16, 24, 32, 48, 64)
    return pd.concat(separations(d, d, ladder(d, 4 * d, 21), 200, nested) for d in dimensions)


def test_half_of_all_labellings_are_separable_at_twice_the_dimension(planes):
    (family,) = fit_laws(planes, "separable", 0.5, "c*d")
    (exponent,), (law,) = family.fits, family.laws
    assert not exponent.curves.rising
    for point in exponent.points:
        covers(n_star(point), 2 * point.d, within=0.1 * point.d)
    covers(slope(exponent), 1, within=0.03)
    covers(exponent.prefactor, 2, within=0.2)
    covers(law.parameters["c"], 2, within=0.05)
    assert law.rejected is False


@pytest.mark.parametrize(("chance", "at_8", "at_64"), [(0.9, 11.8, 114.3), (0.1, 21.9, 143.3)])
def test_the_tails_of_separability_are_where_cover_puts_them(planes, chance, at_8, at_64):
    (exponent,) = fit(planes, "separable", chance)
    d = [point.d for point in exponent.points]
    exact = [separable_until(each, chance) for each in d]
    assert [exact[0], exact[-1]] == pytest.approx([at_8, at_64], abs=0.1)
    for point, truth in zip(exponent.points, exact, strict=True):
        covers(n_star(point), truth, within=0.08 * truth)
    covers(slope(exponent), np.polyfit(np.log(d), np.log(exact), 1)[0], within=0.1)


def test_the_width_of_separability_spans_its_tails(planes):
    (early,), (late,) = (fit(planes, "separable", chance) for chance in (0.9, 0.1))
    for a, b in zip(early.points, late.points, strict=True):
        spread = math.hypot(*(math.log(x.n_star_high / x.n_star) for x in (a, b)))
        exact = separable_until(a.d, 0.1) / separable_until(a.d, 0.9)
        assert abs(math.log(a.width / exact)) < WIDER * spread


MONOMIALS = [(2, 1.94, 2.00), (3, 2.82, 2.98), (4, 3.66, 3.95)]


def monomials(degree, rungs):
    """Separate by the monomials of this degree, at `rungs(how many there are)`."""
    sizes = {d: math.comb(d + degree - 1, degree) for d in (8, 12, 16, 24, 32)}
    table = pd.concat(separations(d, size, rungs(size), 100) for d, size in sizes.items())
    (exponent,) = fit(table, "separable", 0.5)
    return exponent


@pytest.mark.parametrize(("degree", "k", "k_corrected"), MONOMIALS)
def test_the_corrected_k_of_monomials_is_near_their_degree(degree, k, k_corrected):
    exponent = monomials(degree, lambda x: ladder(2 * x - 4 * x**0.5, 2 * x + 5 * x**0.5, 12))
    d = np.array([point.d for point in exponent.points])
    exact = np.log(2 * special.comb(d + degree - 1, degree))
    design = np.column_stack([np.log(d), d**0, 1 / d])
    plain, bent = (np.linalg.lstsq(x, exact, rcond=None)[0][0] for x in (design[:, :2], design))
    assert [plain, bent] == pytest.approx([k, k_corrected], abs=0.005)
    covers(slope(exponent), plain, within=0.15)
    covers(exponent.k_corrected, bent, within=0.1)
    assert abs(exponent.k_corrected.value - degree) < abs(exponent.k - degree)


@pytest.mark.parametrize(("degree", "k", "k_corrected"), MONOMIALS)
def test_a_ladder_too_coarse_for_the_transition_still_covers_k(degree, k, k_corrected):
    exponent = monomials(degree, lambda size: ladder(16, 2**18, 57))
    covers(slope(exponent), k, within=0.3)
    covers(exponent.k_corrected, k_corrected, within=1.5)


def coupons_at(d, chance):
    return d * (math.log(d) - math.log(-math.log(chance)))


@pytest.fixture(scope="module")
def coupons():
    """Each seed draws until it has them all. The wait for each new coupon is geometric."""
    tables = []
    for d in 2 ** np.arange(3, 11):
        waits = np.random.default_rng(d).geometric(np.arange(1, d + 1) / d, (200, d))
        table = grid(d, ladder(d, 16 * d, 33), 200)
        tables.append(table.assign(complete=table.n >= waits.sum(axis=1)[table.seed]))
    return pd.concat(tables)


def test_coupon_collecting_rejects_a_power_law_and_keeps_its_own(coupons):
    (family,) = fit_laws(coupons, "complete", 0.5, ["c*d**k", "a*d*log(d)+b*d"])
    power, own = family.laws
    assert (power.rejected, own.rejected) == (True, False)
    covers(power.parameters["k"], 1.2, within=0.05)
    assert any("one power law fits badly" in text for text in family.fits[0].warnings)
    assert not family.warnings
    covers(own.parameters["a"], 1, within=0.06)
    covers(own.parameters["b"], 0.367, within=0.25)
    truth = coupons_at(1e6, 0.5)
    covers(own.predict({"d": 1e6}), truth, within=0.05 * truth)


def test_coupon_collecting_follows_gumbels_law_in_the_chance(coupons):
    formula = "d*(a*log(d)-b*log(-log(threshold)))"
    (family,) = fit_laws(coupons[coupons.d >= 64], "complete", [0.1, 0.5, 0.9], formula)
    (law,) = family.laws
    covers(law.parameters["a"], 1, within=0.03)
    covers(law.parameters["b"], 1, within=0.1)
    assert law.rejected is False


def recovers(x, s):
    """Whether the least ℓ₁ norm finds a vector whose nonzeros are its first s, all positive.

    It fails if some h has xh = 0, a sum of -1 on those s and an ℓ₁ norm of at most 1 on the rest.
    """
    support = np.arange(x.shape[1]) < s
    system = np.block([[x, -x], [support, -1.0 * support], [~support, ~support]])
    return optimize.nnls(system, np.r_[np.zeros(len(x)), -1, 1])[1] > 1e-8


def critical_ratio(rho):
    """n*/d for ℓ₁ recovery of rho·d nonzeros, as d grows (Amelunxen et al. 2014)."""

    def distance(t):
        tail = (1 + t**2) * special.ndtr(-t) - t * math.exp(-(t**2) / 2) / math.sqrt(2 * math.pi)
        return rho * (1 + t**2) + 2 * (1 - rho) * tail

    return optimize.minimize_scalar(distance, bounds=(0, 5)).fun


def recoveries(d, s, seeds):
    """Real runs. More rows never undo a recovery, so bisection gives the outcome at every rung."""
    n = ladder(1.5 * s, min(9 * s, d - 1), 31)

    def first(seed):
        x = np.random.default_rng([d, s, seed]).standard_normal((n[-1], d))
        return bisect.bisect(n, False, key=lambda rows: recovers(x[:rows], s))

    recovered = [rung >= start for start in map(first, range(seeds)) for rung in range(len(n))]
    return grid(d, n, seeds).assign(s=s, recovered=recovered)


@pytest.mark.slow
def test_sparse_recovery_has_its_critical_ratios_and_a_law_in_two_variables():
    ratios = {0.05: 0.204, 0.1: 0.329, 0.2: 0.511}
    assert list(map(critical_ratio, ratios)) == pytest.approx(list(ratios.values()), abs=5e-4)
    pairs = itertools.product((80, 120, 160), ratios)
    table = pd.concat(recoveries(d, round(rho * d), 30) for d, rho in pairs)
    # The first of these follows the exact curve to within 1%, over these ratios.
    (family,) = fit_laws(table, "recovered", 0.5, ["a*s*log(d/s)+b*s", "c*s", "c*s*log(d)"])
    assert [law.rejected for law in family.laws] == [False, True, True]
    assert len(family.usable) == 9
    for exponent, point in family.usable:
        truth = point.d * ratios[exponent.group["s"] / point.d]
        covers(n_star(point), truth, within=0.15 * truth)
    for rho, ratio in ratios.items():
        truth = 1000 * ratio
        covers(family.laws[0].predict({"d": 1000, "s": 1000 * rho}), truth, within=0.1 * truth)


def excess_risks(d, noise, seeds=20, fits=30):
    """Each run is the mean risk of several fits. A fit's is noise² χ²(d) / χ²(n - d + 1)."""
    rng, table = (
        np.random.default_rng([d, round(100 * noise)]),
        grid(d, ladder(d * 1.2, d * 60, 24), seeds),
    )
    shape = fits, len(table)
    risk = noise**2 * rng.chisquare(d, shape) / rng.chisquare(table.n - d + 1, shape)
    return table.assign(noise=noise, risk=risk.mean(axis=0))


def test_least_squares_has_a_law_in_the_threshold():
    table = pd.concat(excess_risks(d, 0.5) for d in (16, 32, 64, 128))
    laws = ["d*(a+b/threshold)+1", "d*(1+0.25/threshold)+1", "c*d**k*threshold**j"]
    (family,) = fit_laws(table, "risk", [0.03, 0.1, 0.3], laws)
    assert [law.rejected for law in family.laws] == [False, False, True]
    covers(family.laws[0].parameters["a"], 1, within=0.1)
    covers(family.laws[0].parameters["b"], 0.25, within=0.01)
    for exponent, point in family.usable:
        truth = point.d * (1 + 0.25 / exponent.threshold) + 1
        covers(n_star(point), truth, within=0.05 * truth)
    covers(family.laws[0].predict({"d": 1000, "threshold": 0.001}), 251_001, within=10_000)


def test_least_squares_needs_samples_in_proportion_to_the_noises_variance():
    table = pd.concat(excess_risks(d, noise) for d in (16, 32, 64) for noise in (0.25, 0.5, 1))
    (family,) = fit_laws(table, "risk", [0.03, 0.1], "d*(1+c*noise**j/threshold)+1")
    (law,) = family.laws
    covers(law.parameters["c"], 1, within=0.05)
    covers(law.parameters["j"], 2, within=0.05)
    assert law.rejected is False
