"""How often the 95% intervals hold the truth, on simulated sweeps with a known k.

    python benchmarks/coverage_of_k.py [--sweeps 1000] [--seed 0]

A sweep has doubling ladders of n, and curves of test MSE that fall from 1 to a floor. Each seed
shifts its whole curve along n, and adds noise that is correlated from rung to rung.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hierfeat.analysis import Exponent, compare
from hierfeat.analysis.tables.curves import Curves
from hierfeat.sweeps.planning.stopping import StoppingRule

K = 3.5
THRESHOLD = 0.3
FLOOR = 0.05


@dataclass(frozen=True)
class Design:
    d: tuple[int, ...] = (8, 12, 16, 24, 32)
    seeds: int = 5
    shift: float = 0.15  # a seed's standard deviation in log n
    noise: float = 0.08  # a point's standard deviation in log MSE
    correlation: float = 0.6  # of that noise, between neighbouring rungs
    cap: float = math.inf  # the largest n, as a multiple of the largest d's true n*
    stop_early: bool = False
    heavy_tails: bool = False  # Student's t with 3 degrees of freedom
    noisier_at_small_d: bool = False
    wild_seed: bool = False  # one seed needs 30 times the samples, at every d
    spike: bool = False  # double descent: at one n past the crossing, the error is 20 times more
    misfit: float = 0.0  # the standard deviation of each d's log n* about the power law


DESIGNS = {
    "5 d, 5 seeds": Design(),
    "largest d censored": Design(cap=0.5),
    "largest d censored half the time": Design(cap=1.0),
    "curves stop early": Design(stop_early=True),
    "stop early, largest d censored": Design(stop_early=True, cap=0.5),
    "stop early, 3 times the noise": Design(stop_early=True, noise=0.24),
    "heavy tails": Design(heavy_tails=True),
    "noisier at small d": Design(noisier_at_small_d=True),
    "one wild seed": Design(wild_seed=True),
    "double descent": Design(spike=True),
    "no exact power law": Design(misfit=0.2),
    "4 d, 3 seeds, stop early": Design(d=(8, 12, 16, 20), seeds=3, stop_early=True),
    "4 d, 3 seeds, no exact power law": Design(d=(8, 12, 16, 20), seeds=3, misfit=0.2),
    "4 d, 3 seeds, heavy tails": Design(d=(8, 12, 16, 20), seeds=3, heavy_tails=True, shift=0.3),
    "3 d, 3 seeds": Design(d=(8, 16, 32), seeds=3),
    "1 seed": Design(seeds=1),
}


def true_n_star(d: float, k: float = K) -> float:
    return 0.5 * d**k


def draw_curve(
    design: Design, d: int, centre: float, ladder: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float64]:
    size = len(ladder) + 1
    draws = rng.standard_t(3, size) if design.heavy_tails else rng.standard_normal(size)
    draws *= 16 / d if design.noisier_at_small_d else 1
    shift, noise = design.shift * draws[0], design.noise * draws[1:]
    rho = design.correlation
    for rung in range(1, len(noise)):
        noise[rung] = rho * noise[rung - 1] + math.sqrt(1 - rho**2) * noise[rung]
    odds = (1 - THRESHOLD) / (THRESHOLD - FLOOR)
    return (FLOOR + (1 - FLOOR) / (1 + odds * ladder / (centre * math.exp(shift)))) * np.exp(noise)


def simulate(design: Design, rng: np.random.Generator, k: float = K) -> Curves:
    rule = StoppingRule("test_mse", THRESHOLD)
    top = min(design.cap, 32) * true_n_star(design.d[-1], k)
    # A ladder's phase is drawn too, so that no result depends on where the rungs happen to fall.
    phase = 1.0 if math.isfinite(design.cap) else 2 ** rng.random()
    rungs = top * phase / 2.0 ** np.arange(30, -1, -1)
    rows = []
    for d in design.d:
        ladder = rungs[(rungs > true_n_star(d, k) / 16) & (rungs < true_n_star(d, k) * 64)]
        centre = true_n_star(d, k) * math.exp(design.misfit * rng.standard_normal())
        for seed in range(design.seeds):
            wild = 30 if design.wild_seed and seed == 0 else 1
            mse = draw_curve(design, d, centre * wild, ladder, rng)
            if design.spike:
                mse[np.searchsorted(ladder, 4 * centre)] *= 20
            climbed = rule.rungs_needed(mse.tolist()) if design.stop_early else None
            rows += [(d, seed, n, y) for n, y in zip(ladder, mse, strict=True)][:climbed]
    d_, seed_, n_, value = np.array(rows).T
    return Curves({}, "test_mse", False, d_, seed_.astype(np.intp), n_, value)


def trials(design: Design, sweeps: int, seed: int) -> Iterator[Exponent]:
    for sweep in range(sweeps):
        yield Exponent(simulate(design, np.random.default_rng([seed, sweep])), THRESHOLD)


def score(estimates: list[tuple[float, float, float]], truth: float) -> tuple[float, float, float]:
    """Return the coverage, the bias and the interval's median half-width."""
    value, low, high = np.array(estimates, dtype=float).T
    covered = (low <= truth) & (truth <= high)
    return covered.mean(), value.mean() - truth, float(np.nanmedian(high - low)) / 2


def score_k(design: Design, sweeps: int, seed: int) -> tuple[float, float, float]:
    # A sweep with no k gives NaN, which counts as a miss and shows in the bias.
    return score([(f.k, f.k_low, f.k_high) for f in trials(design, sweeps, seed)], K)


def score_difference(sweeps: int, seed: int, *, paired: bool) -> tuple[float, float, float]:
    """Two methods with k half apart. Paired ones share each seed's shift, as with shared data."""
    estimates = []
    for sweep in range(sweeps):
        rng = np.random.default_rng([seed, sweep])
        shifts = np.exp(0.3 * rng.standard_normal((2, max(Design.d) + 1, Design.seeds)))
        fits = []
        for index, k in enumerate((K + 0.5, K)):
            curves = simulate(Design(shift=0.05), rng, k)
            shift = shifts[0 if paired else index, curves.d.astype(int), curves.seed]
            fits.append(Exponent(replace(curves, n=curves.n * shift), THRESHOLD))
        difference = compare(*fits).k
        estimates.append((difference.value, difference.low, difference.high))
    return score(estimates, 0.5)


def score_prediction(sweeps: int, seed: int) -> tuple[float, float, float]:
    predictions = [fit.predict(64) for fit in trials(Design(), sweeps, seed)]
    logs = [tuple(np.log([n.value, n.low, n.high])) for n in predictions]
    return score(logs, math.log(true_n_star(64)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sweeps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sweeps, seed = options.sweeps, options.seed

    def show(name: str, coverage: float, bias: float, half_width: float) -> None:
        print(f"{name:<36}{coverage:>9.1%}{bias:>+9.3f}{half_width:>12.3f}", flush=True)

    print(f"{f'k = {K}, {sweeps} sweeps a row':<36}{'coverage':>9}{'bias':>9}{'half-width':>12}")
    for name, design in DESIGNS.items():
        show(name, *score_k(design, sweeps, seed))
    show("difference in k, shared data", *score_difference(sweeps, seed, paired=True))
    show("difference in k, separate data", *score_difference(sweeps, seed, paired=False))
    show("log n* predicted at d = 64", *score_prediction(sweeps, seed))


if __name__ == "__main__":
    main()
