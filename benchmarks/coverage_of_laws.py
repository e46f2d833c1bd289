"""How often the 95% intervals of success rates and laws hold the truth, on simulated sweeps.

    python benchmarks/coverage_of_laws.py [--sweeps 1000] [--seed 0] [--only WORDS]

It also counts how often a true law is rejected. The continuous curves are those of
coverage_of_k.py.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np
from coverage_of_k import THRESHOLD, Design, K, score, simulate, true_n_star
from scipy import special, stats

from hierfeat.analysis import Exponent
from hierfeat.analysis.estimation.families import Family
from hierfeat.analysis.estimation.law_formulas import LawFormula
from hierfeat.analysis.estimation.regression import Estimate
from hierfeat.analysis.tables.curves import Curves
from hierfeat.sweeps.planning.stopping import StoppingRule

SHAPES = {"normal": stats.norm, "skewed": stats.gumbel_r}  # neither is the shape that is fitted

# A trial gives its estimates less the truth, and whether it rejected a true law.
Trial = tuple[list[Estimate | None], bool | None]


@dataclass(frozen=True)
class Outcomes:
    """A run succeeds if log n exceeds log(d^k / 2) by a random amount."""

    d: tuple[int, ...] = (8, 12, 16, 24, 32)
    seeds: int = 30
    spread: float = 0.4  # of that amount
    shape: str = "normal"
    shared: float = 0.0  # its correlation along one seed's rungs: 0 is afresh, and 1 is nested
    ceiling: float = 1.0  # the share of the seeds that can succeed at all
    stop_early: bool = False

    def log_n_star(self, d: float, share: float) -> float:
        return math.log(true_n_star(d)) + self.spread * SHAPES[self.shape].ppf(share / self.ceiling)

    def simulate(self, rng: np.random.Generator) -> Curves:
        rule, rows = StoppingRule("success", 1.0, rising=True), []
        for d in self.d:
            steps = (np.arange(-5, 9) + rng.random()) * math.log(2) / 2
            z = math.sqrt(1 - self.shared) * rng.standard_normal((self.seeds, len(steps)))
            z += math.sqrt(self.shared) * rng.standard_normal((self.seeds, 1))
            success = special.ndtr(z) < SHAPES[self.shape].cdf(steps / self.spread)
            success &= rng.random((self.seeds, 1)) < self.ceiling
            sizes = (true_n_star(d) * np.exp(steps)).tolist()
            for seed, curve in enumerate(success.astype(float).tolist()):
                climbed = rule.rungs_needed(curve) if self.stop_early else None
                ladder = zip(sizes, curve, strict=True)
                rows += [(d, seed, n, y) for n, y in ladder][:climbed]
        d_, seed_, n_, value = np.array(rows).T
        return Curves({}, "success", True, d_, seed_.astype(np.intp), n_, value, binary=True)


def _less(estimate: Estimate | None, truth: float) -> Estimate | None:
    return estimate and Estimate(*(x - truth for x in astuple(estimate)))


def _log_n_stars(fit: Exponent, truth: Callable[[float], float]) -> list[Estimate | None]:
    ends = [np.array([p.n_star, p.n_star_low, p.n_star_high], float) for p in fit.points]
    return [_less(Estimate(*np.log(x)), truth(p.d)) for x, p in zip(ends, fit.points, strict=True)]


def _family(formula: str, fits: list[Exponent]) -> Family:
    return Family({}, fits, [LawFormula.read(formula, fits[0].curves)])


def n_star_of_outcomes(design: Outcomes, share: float, rng: np.random.Generator) -> Trial:
    fit = Exponent(replace(design, d=(16,)).simulate(rng), share)
    return _log_n_stars(fit, lambda d: design.log_n_star(d, share)), None


def k_of_outcomes(design: Outcomes, share: float, rng: np.random.Generator) -> Trial:
    (law,) = _family("c*d**k", [fit := Exponent(design.simulate(rng), share)]).laws
    return [_less(Estimate(*np.array([fit.k, fit.k_low, fit.k_high], float)), K)], law.rejected


def n_star_of_errors(rng: np.random.Generator) -> Trial:
    fit = Exponent(simulate(Design(), rng), THRESHOLD)
    return _log_n_stars(fit, lambda d: math.log(true_n_star(d))), None


def corrected_k(design: Design, rng: np.random.Generator) -> Trial:
    curves = simulate(design, rng)
    fit = Exponent(replace(curves, n=curves.n * np.exp(8 / curves.d)), THRESHOLD)
    (law,) = _family("c*d**k*exp(a/d)", [fit]).laws
    return [_less(fit.k_corrected, K)], law.rejected


def two_variables(name: str, shared: float, rng: np.random.Generator) -> Trial:
    """n* = d^k r^1.5 / 2, where each seed shifts all r alike by `shared` in log n."""
    shift, fits = shared * rng.standard_normal((max(Design.d) + 1, Design.seeds)), []
    for r in (1, 2, 4):
        curves = simulate(Design(), rng)
        n = curves.n * r**1.5 * np.exp(shift[curves.d.astype(int), curves.seed])
        fits.append(Exponent(replace(curves, n=n, settings={"r": r}), THRESHOLD))
    (law,) = _family("c*d**k*r**j", fits).laws
    return [_less(law.parameters[name], {"k": K, "j": 1.5}[name])], law.rejected


def three_thresholds(rng: np.random.Generator) -> Trial:
    curves = simulate(Design(), rng)
    fits = [Exponent(curves, threshold) for threshold in (0.2, 0.3, 0.4)]
    (law,) = _family("c*d**k*(1-threshold)/(threshold-0.05)", fits).laws
    return [_less(law.parameters["k"], K)], law.rejected


NESTED = Outcomes(shared=1, stop_early=True)
ROWS: dict[str, Callable[[np.random.Generator], Trial]] = {
    "n*, continuous metric": n_star_of_errors,
    **{
        f"n* at {share}, {name}": partial(n_star_of_outcomes, design, share)
        for share in (0.5, 0.9)
        for name, design in {
            "afresh": Outcomes(),
            "nested, stop early": NESTED,
            "skewed, 200 seeds": Outcomes(shape="skewed", seeds=200),
        }.items()
    },
    "n* at 0.5, afresh, stop early": partial(n_star_of_outcomes, Outcomes(stop_early=True), 0.5),
    "n* at 0.5, half shared, stop early": partial(
        n_star_of_outcomes, Outcomes(shared=0.5, stop_early=True), 0.5
    ),
    "n* at 0.5, ceiling of 0.8": partial(n_star_of_outcomes, Outcomes(ceiling=0.8), 0.5),
    "n* at 0.5, ceiling of 0.8, stop early": partial(
        n_star_of_outcomes, Outcomes(ceiling=0.8, stop_early=True), 0.5
    ),
    "n* at 0.5, sharper than the ladder": partial(n_star_of_outcomes, Outcomes(spread=0.08), 0.5),
    "n* at 0.9, sharper than the ladder": partial(n_star_of_outcomes, Outcomes(spread=0.08), 0.9),
    "n* at 0.5, 8 seeds": partial(n_star_of_outcomes, Outcomes(seeds=8), 0.5),
    "k at 0.5, afresh": partial(k_of_outcomes, Outcomes(), 0.5),
    "k at 0.9, afresh": partial(k_of_outcomes, Outcomes(), 0.9),
    "k at 0.5, nested, stop early": partial(k_of_outcomes, NESTED, 0.5),
    "k at 0.9, nested, stop early": partial(k_of_outcomes, NESTED, 0.9),
    "corrected k": partial(corrected_k, Design()),
    "corrected k, 7 d, 10 seeds": partial(corrected_k, Design((8, 12, 16, 24, 32, 48, 64), 10)),
    "law in d and r: k": partial(two_variables, "k", 0),
    "law in d and r: j": partial(two_variables, "j", 0),
    "law in d and r, shared data: k": partial(two_variables, "k", 0.3),
    "law in d and r, shared data: j": partial(two_variables, "j", 0.3),
    "law in d and the threshold: k": three_thresholds,
}


def score_row(name: str, sweeps: int, seed: int) -> tuple[float, float, float, float]:
    """Return the coverage, the bias, the median half-width and the share of laws rejected."""
    trials = [ROWS[name](np.random.default_rng([seed, sweep])) for sweep in range(sweeps)]
    misses = [astuple(x) if x else (math.nan,) * 3 for estimates, _ in trials for x in estimates]
    verdicts = [rejected for _, rejected in trials if rejected is not None]
    return *score(misses, 0), float(np.mean(verdicts)) if verdicts else math.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sweeps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the rows whose names hold this")
    options = parser.parse_args()
    title = f"{options.sweeps} sweeps a row"
    print(f"{title:<38}{'coverage':>9}{'bias':>9}{'half-width':>12}{'rejected':>10}")
    for name in (name for name in ROWS if options.only in name):
        coverage, bias, half, rejected = score_row(name, options.sweeps, options.seed)
        verdicts = "" if math.isnan(rejected) else f"{rejected:.1%}"
        print(f"{name:<38}{coverage:>9.1%}{bias:>+9.3f}{half:>12.3f}{verdicts:>10}", flush=True)


if __name__ == "__main__":
    main()
