"""How often `measure`'s interval holds k though it stops when narrow, and what it costs.

    python benchmarks/measure_designs.py [--trials 200] [--seed 0] [--only WORDS]

The proposer runs on simulated curves with k = 3, to a precision of 0.1. A run costs n·d, in units
of a run at n = 2d³ and d = 32. An expert's grid has a doubling ladder from d² that stops two rungs
past the threshold and, with tuning, six rates that hold the best. It gets the fewest seeds with
which `fit` reaches the precision in half of the trials.
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from hierfeat.analysis import Exponent
from hierfeat.analysis.tables.curves import Curves
from hierfeat.measuring.proposer import propose
from hierfeat.measuring.terms import Clock, Interval, Proposal, Question, Run, Values
from hierfeat.store.goal import Goal
from hierfeat.sweeps.planning.stopping import StoppingRule

D = (8, 12, 16, 24, 32)
THRESHOLD, PRECISION = 0.3, 0.1
UNIT = 2 * 32**4
SECONDS = 1000  # for one unit, so that bookkeeping costs nothing beside it

Experiment = Callable[[int, int, int, Values], float]  # of d, n, the seed and the tuned values


@dataclass(frozen=True)
class Design:
    tuned: bool = False
    binary: bool = False
    noisier_at_small_d: bool = False
    noise: float = 0.08  # of each run, in the log of its error
    heavy_tails: bool = False  # Student's t with 3 degrees of freedom
    bend: float = 0.0  # the a of a factor exp(a/d) in n*

    def scale(self, d: int) -> float:
        return 2 * d**3 * math.exp(self.bend / d)

    def slope(self, dimensions: list[float]) -> float:
        return float(
            np.polyfit(np.log(dimensions), np.log(list(map(self.scale, dimensions))), 1)[0]
        )

    def experiment(self, *trial: int) -> Experiment:
        @lru_cache(maxsize=4096)
        def draw(d: int, *key: int) -> float:
            rng = np.random.default_rng([*trial, d, *key])
            z = rng.standard_t(3) if self.heavy_tails else rng.standard_normal()
            return z * (24 / d if self.noisier_at_small_d else 1)

        def run(d: int, n: int, seed: int, values: Values) -> float:
            c = self.scale(d) * math.exp(0.15 * draw(d, 0, seed))
            z = draw(d, 1, seed, n, *(round(1e9 * value) for value in values))
            if values:
                ratio = values[0] / (5 * d**-1.5)
                c *= math.cosh(math.log(ratio)) if ratio <= 4 else math.inf
            if self.binary:
                return float(math.log(n / c) > 0.3 * z)
            return (0.02 + 0.98 / (1 + 2.5 * (n / c) ** 1.3)) * math.exp(self.noise * z)

        return run

    def question(self) -> Question:
        tuned = {"lr": Interval(1e-4, 1)} if self.tuned else {}
        threshold = 0.5 if self.binary else THRESHOLD
        return Question("m", threshold, D, tuned, self.binary, precision=PRECISION)


DESIGNS = {
    "no rate": Design(),
    "the rate tuned": Design(tuned=True),
    "0 or 1": Design(binary=True),
    "noisier at small d": Design(noisier_at_small_d=True),
    "5 times the noise": Design(noise=0.4),
    "heavy tails": Design(heavy_tails=True),
    "bending": Design(bend=12),
    "bending a little": Design(bend=4),
}


def measure(
    question: Question,
    experiment: Experiment,
    seconds: Callable[[int, int], float] = lambda d, n: SECONDS * n * d / UNIT,
    budget: float = 1e4 * SECONDS,
    runs: list[Run] | None = None,
    clock: Clock | None = None,
) -> tuple[Proposal, list[Run], int]:
    """Do what `hierfeat measure` does. Return its end, its runs and its rounds."""
    runs, rounds, clock = list(runs or []), 0, clock or Clock(budget)
    while (proposal := propose([(question, runs)], replace(clock, left=budget))[0]).ladders:
        rounds += 1
        for ladder in proposal.ladders:
            goal, streak = Goal("m", ladder.threshold, bool(proposal.rising)), 0
            for n in ladder.n:
                value = experiment(ladder.d, n, ladder.seed, ladder.values)
                cost, cause = seconds(ladder.d, n), "it crashed" * math.isnan(value)
                runs.append(Run(ladder.d, n, ladder.seed, ladder.values, value, cost, cause))
                budget -= cost / clock.workers
                if (streak := (streak + 1) * goal.reached(value)) == ladder.rungs:
                    break
    return proposal, runs, rounds


def grid(design: Design, experiment: Experiment, seeds: int) -> tuple[float, float]:
    """Return an expert's half-width and cost. The best rate at each rung is known for free."""
    rates: list[Values] = [(0.0125 * 2**i,) for i in range(6)] if design.tuned else [()]
    rule, rows, cost = StoppingRule("m", THRESHOLD), [], 0.0
    for d in D:
        best = min(rates, key=lambda rate: abs(math.log(rate[0] * d**1.5 / 5)) if rate else 0)
        for seed in range(seeds):
            values: list[float] = []
            while rule.rungs_needed(values) is None:
                n = d**2 * 2 ** len(values)
                values.append(experiment(d, n, seed, best))
                rows.append((d, seed, n, values[-1]))
                cost += len(rates) * n * d / UNIT
    d_, seed_, n_, value = np.array(rows).T
    fit = Exponent(Curves({}, "m", False, d_, seed_.astype(np.intp), n_, value), THRESHOLD)
    return (fit.k_high - fit.k_low) / 2, cost


def experts_cost(design: Design, trials: int, seed: int) -> tuple[int, float]:
    for seeds in range(8, 99):
        found = [grid(design, design.experiment(seed, trial), seeds) for trial in range(trials)]
        half, cost = np.median(found, axis=0)
        if half <= PRECISION:
            break
    return seeds, cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the rows whose names hold this")
    options = parser.parse_args()
    print(f"{'':<20}{'coverage':>9}{'bias':>8}{'mean cost':>11}{'median':>8}{'rounds':>8}  endings")
    for name, design in ((x, d) for x, d in DESIGNS.items() if options.only in x):
        rows, endings = [], Counter()
        for trial in range(options.trials):
            end, runs, rounds = measure(design.question(), design.experiment(options.seed, trial))
            fit, k = end.fit, design.slope([point.d for point in end.fit.usable])
            cost = sum(run.seconds for run in runs) / SECONDS
            rows.append((fit.k_low <= k <= fit.k_high, fit.k - k, cost, rounds))
            endings[end.ending.reason] += 1
        covered, bias, cost, rounds = np.mean(rows, axis=0)
        ends = ", ".join(f"{why} {count / len(rows):.1%}" for why, count in endings.most_common())
        median = np.median(rows, axis=0)[2]
        print(
            f"{name:<20}{covered:>9.1%}{bias:>+8.3f}{cost:>11.1f}{median:>8.1f}{rounds:>8.1f} ",
            ends,
            flush=True,
        )
    for name in (x for x in ("no rate", "the rate tuned") if options.only in f"grid, {x}"):
        seeds, cost = experts_cost(DESIGNS[name], min(options.trials, 50), options.seed)
        print(f"An expert's grid, {name}: {seeds} seeds, at a cost of {cost:.0f}")


if __name__ == "__main__":
    main()
