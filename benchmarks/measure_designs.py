"""How often `measure`'s interval holds k though it stops when narrow, and what it costs.

    python benchmarks/measure_designs.py [--trials 200] [--seed 0] [--only WORDS] [--fit]

The proposer runs on the simulated curves of `designs.py`, with k = 3, to a precision of 0.1. A run
costs n·d, in units of a run at n = 2d³ and d = 32. An ending is false if it names a floor or a bend
that isn't there. With --fit, a full grid of 20 seeds takes the proposer's place.

An expert's grid has a doubling ladder from d² that stops two rungs past the threshold and, with
tuning, six rates that hold the best. It gets the fewest seeds with which `fit` reaches the
precision in half of the trials.
"""

import argparse
import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from designs import DESIGNS, FLOORS, PRECISION, THRESHOLD, D, Design, Experiment

from hierfeat.analysis import Exponent
from hierfeat.analysis.tables.curves import Curves
from hierfeat.cells.host.process import collect_garbage_rarely
from hierfeat.measuring.evidence import Evidence
from hierfeat.measuring.proposer import propose
from hierfeat.measuring.terms import Clock, Proposal, Question, Run, Values
from hierfeat.store.goal import Goal
from hierfeat.sweeps.planning.stopping import StoppingRule

UNIT = 2 * 32**4
SECONDS = 1000  # for one unit, so that bookkeeping costs nothing beside it


def measure(
    question: Question,
    experiment: Experiment,
    seconds: Callable[[float, int], float] = lambda d, n: SECONDS * n * d / UNIT,
    budget: float = 1e5 * SECONDS,
    runs: list[Run] | None = None,
    clock: Clock | None = None,
) -> tuple[Proposal, list[Run], int]:
    """Do what `hierfeat measure` does. Return its end, its runs and its rounds."""
    runs, rounds, clock = list(runs or []), 0, clock or Clock(budget)
    while True:
        clock = replace(clock, left=budget, first=not rounds)
        (proposal,) = propose([(question, runs)], clock)
        if not proposal.ladders:
            return proposal, runs, rounds
        rounds += 1
        for ladder in proposal.ladders:
            goal, streak = Goal("m", ladder.threshold, bool(proposal.rising)), 0
            for n in ladder.n:
                place, length = (ladder.d, n, ladder.seed, ladder.values), ladder.length
                value = experiment(*place, length) if question.lengthens else experiment(*place)
                cost, cause = length * seconds(ladder.d, n), "it crashed" * math.isnan(value)
                runs.append(Run(*place, value, cost, cause, length=length, steps=1000 * length))
                budget -= cost / clock.workers
                if (streak := (streak + 1) * goal.reached(value)) == ladder.rungs:
                    break


def full_grid(design: Design, experiment: Experiment) -> Exponent:
    """What `fit` finds in 20 seeds, on doubling ladders from an eighth of n* to 8 times it."""
    runs = []
    for d, seed, rung in itertools.product(D, range(20), range(-3, 4)):
        n = 2 ** (round(math.log2(design.scale(d))) + rung)
        runs.append(Run(d, n, seed, (), experiment(d, n, seed, ())))
    return Evidence(design.question(), runs, Clock(0), 1).fit({})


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


def row(design: Design, trials: int, seed: int, fit_only: bool) -> str:
    found, false, costs, rounds, largest, endings = [], 0, [], [], [], Counter()
    for trial in range(trials):
        experiment = design.experiment(seed, trial)
        if fit_only:
            fit = full_grid(design, experiment)
        else:
            end, runs, count = measure(design.question(), experiment)
            fit, reason = end.fit, end.ending.reason
            costs.append(sum(run.seconds for run in runs) / SECONDS)
            rounds.append(count)
            largest.append(max(run.n / design.scale(run.d) for run in runs))
            endings[reason] += 1
            lacking = [
                d for d in D if d >= design.floor_below and d not in [p.d for p in fit.usable]
            ]
            false += reason == "bend" and not design.bend
            false += reason == "floor" and bool(lacking) and design not in FLOORS.values()
        if fit.k is not None:
            k = design.slope([point.d for point in fit.usable])
            found.append((fit.k_low <= k <= fit.k_high, fit.k - k))
    covered, bias = np.mean(found, axis=0) if found else (math.nan, math.nan)
    text = f"{len(found) / trials:>7.1%}{covered:>9.1%}{bias:>+8.3f}"
    if fit_only:
        return text
    text += f"{false / trials:>7.1%}{np.mean(costs):>10.1f}{np.median(costs):>8.1f}"
    ends = ", ".join(f"{why} {count / trials:.1%}" for why, count in endings.most_common())
    return f"{text}{np.mean(rounds):>7.1f}{max(largest):>10.3g}  {ends}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the rows whose names hold this")
    parser.add_argument("--fit", action="store_true", help="fit full grids instead")
    options = parser.parse_args()
    collect_garbage_rarely()
    more = "  false mean cost  median rounds  top n/n*  endings"
    print(f"{'':<24}  has k coverage    bias{'' if options.fit else more}")
    for name, design in DESIGNS.items():
        if options.only in name and not (
            options.fit and (design.tuned or design.hurry is not None)
        ):
            print(f"{name:<24}{row(design, options.trials, options.seed, options.fit)}", flush=True)
    for name in ("no rate", "the rate tuned"):
        if options.only in f"grid, {name}" and not options.fit:
            seeds, cost = experts_cost(DESIGNS[name], min(options.trials, 50), options.seed)
            print(f"An expert's grid, {name}: {seeds} seeds, at a cost of {cost:.0f}")


if __name__ == "__main__":
    main()
