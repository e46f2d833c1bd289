"""How often β's 95% interval holds the truth, on simulated learning curves with β = 0.7.

    python benchmarks/coverage_of_beta.py [--sweeps 1000] [--seed 0]

A curve has 8 doubling rungs. Each seed lifts its whole curve, and adds noise that is correlated
from rung to rung. Where the curve bends, the truth is the slope of the noiseless curve's line.
"""

import argparse
import math
from dataclasses import dataclass

import numpy as np

from hierfeat.analysis import Decay
from hierfeat.analysis.tables.curves import Curves
from hierfeat.sweeps.planning.stopping import StoppingRule

BETA = 0.7


@dataclass(frozen=True)
class Design:
    seeds: int = 5
    rungs: int = 8
    lift: float = 0.2  # a seed's standard deviation in log error
    noise: float = 0.15  # a run's
    correlation: float = 0.5  # of that noise, between neighbouring rungs
    tilt: float = 0.0  # the standard deviation of a seed's own β
    heavy_tails: bool = False  # Student's t with 3 degrees of freedom
    missing: float = 0.0  # the share of runs that fail
    stop_early: bool = False  # at the error of the sixth rung
    floor: float = 0.0  # as a multiple of the power law's last error


DESIGNS = {
    "5 seeds": Design(),
    "3 seeds": Design(seeds=3),
    "2 seeds": Design(seeds=2),
    "20 seeds": Design(seeds=20),
    "3 rungs": Design(rungs=3),
    "independent rungs": Design(correlation=0),
    "correlation 0.9": Design(correlation=0.9),
    "each seed has its own slope": Design(tilt=0.1),
    "heavy tails": Design(heavy_tails=True),
    "a tenth of the runs fail": Design(missing=0.1),
    "curves stop early": Design(stop_early=True),
    "a floor": Design(floor=4),
    "a floor, 3 seeds": Design(floor=4, seeds=3),
    "1 seed": Design(seeds=1),
    "1 seed, independent rungs": Design(seeds=1, correlation=0),
    "1 seed, correlation 0.9": Design(seeds=1, correlation=0.9),
}


def true_log_error(design: Design, n: np.ndarray) -> np.ndarray:
    return np.log(n**-BETA + design.floor * 2 ** (-BETA * (design.rungs - 1)))


def simulate(design: Design, rng: np.random.Generator) -> Curves:
    n, shape = 2.0 ** np.arange(design.rungs), (design.seeds, design.rungs)
    noise = rng.standard_t(3, shape) if design.heavy_tails else rng.standard_normal(shape)
    rho = design.correlation
    for rung in range(1, design.rungs):
        noise[:, rung] = rho * noise[:, rung - 1] + math.sqrt(1 - rho**2) * noise[:, rung]
    lift, tilt = rng.standard_normal((2, design.seeds, 1))
    own = design.lift * lift + design.tilt * tilt * np.log(n)
    value = np.exp(true_log_error(design, n) + own + design.noise * noise)
    ran = rng.random(shape) >= design.missing
    if design.stop_early:
        rule = StoppingRule("error", 32**-BETA)
        for row, curve in zip(ran, value, strict=True):
            row[rule.rungs_needed(curve.tolist()) :] = False
    seed, rung = np.nonzero(ran)
    return Curves({}, "error", False, np.ones(len(seed)), seed, n[rung], value[ran])


def score(design: Design, sweeps: int, seed: int) -> tuple[float, float, float, float]:
    """The coverage, the bias, the median half-width, and the share that is called a bad fit."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(sweeps):
        decay = Decay(simulate(design, rng), 1)
        n = np.array(decay.n_used)
        truth = -np.polyfit(np.log(n), true_log_error(design, n), 1)[0]
        covered = decay.beta_low <= truth <= decay.beta_high
        rows.append((covered, decay.beta - truth, decay.beta_high - decay.beta, decay.fits_badly))
    covered, error, half_width, bad = np.array(rows).T
    return covered.mean(), error.mean(), float(np.median(half_width)), bad.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sweeps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    title = f"beta = {BETA}, {options.sweeps} sweeps a row"
    print(f"{title:<36}{'coverage':>9}{'bias':>9}{'half-width':>12}{'bad fit':>9}")
    for name, design in DESIGNS.items():
        coverage, bias, half_width, bad = score(design, options.sweeps, options.seed)
        print(f"{name:<36}{coverage:>9.1%}{bias:>+9.3f}{half_width:>12.3f}{bad:>9.1%}", flush=True)


if __name__ == "__main__":
    main()
