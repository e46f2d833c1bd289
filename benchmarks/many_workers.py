"""`measure` on many simulated jobs, with a file system that is late and times that follow outcomes.

    python benchmarks/many_workers.py [--trials 200] [--seed 0] [--only WORDS]

Each job has the real `Chooser` and `Board`. A run that falls short of the threshold takes ten times
as long as one that reaches it, so whoever counts runs as they finish finds too small an n*. In the
rows of coverage one job has all the workers, as its choices are then the same and take less time to
simulate. The other rows have a job for each worker, and the time to choose is this machine's.
"""

import argparse
import heapq
import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from designs import DESIGNS, THRESHOLD, Design, Experiment

from hierfeat.cells.host.process import collect_garbage_rarely
from hierfeat.measuring.board import BEAT_SECONDS, Board, Work
from hierfeat.measuring.choosing import Chooser
from hierfeat.measuring.proposer import Groups, propose
from hierfeat.measuring.terms import Clock, Proposal, Question, Run
from hierfeat.store.goal import Goal

COVERED = ("no rate", "0 or 1", "the rate tuned")


@dataclass
class Simulation:
    question: Question
    experiment: Experiment
    slots: Sequence[int]  # each job's workers
    seconds: Callable[[float, int, bool], float]  # of d, n and whether the run reaches the goal
    lag: float = 0.0
    earlier: Sequence[Run] = ()
    timer: Callable[[], float] = lambda: 0.0
    deaths: dict[int, float] = field(default_factory=dict)  # when jobs are killed
    now: float = 0.0
    busy: float = 0.0
    twice: float = 0.0  # the seconds of runs that another job had made too
    choosing: float = 0.0

    def __post_init__(self) -> None:
        self.choosers = [
            Chooser(
                Board([self.earlier]), job, [self.question], 1e9, timer=self.timer, lag=self.lag
            )
            for job in range(len(self.slots))
        ]
        self._log: list[tuple[int, dict[str, Any]]] = []
        self._read = [0] * len(self.slots)
        self._ends: list[list[tuple[float, int, dict[str, Any]]]] = [[] for _ in self.slots]
        self._free_at = [[0.0] * count for count in self.slots]
        self._made: set[tuple[Any, ...]] = set()
        self._order = itertools.count()

    def _tell(self, job: int, event: dict[str, Any]) -> None:
        self._log.append((job, event := event | {"time": self.now}))
        self.choosers[job].board.apply(job, event, self.now)

    def _poll(self, job: int) -> None:
        board, log = self.choosers[job].board, self._log
        while (at := self._read[job]) < len(log) and log[at][1]["time"] + self.lag <= self.now:
            if log[at][0] != job:
                board.apply(*log[at], self.now)
            self._read[job] += 1
        board.reveal()

    def _run(self, job: int, work: Work, start: float) -> None:
        ladder, runs = work.ladder, []
        goal = Goal("m", ladder.threshold, work.rising)
        for place in work.places:
            value = self.experiment(*place[:4])
            seconds = self.seconds(*place[:2], bool(goal.reached(value)))
            runs.append(Run(*place[:4], value, seconds, "it crashed" * math.isnan(value)))
            self.busy += seconds
            self.twice += seconds * (place in self._made)
            self._made.add(place)
            if ladder.rungs and goal.reached(value):
                break
        end = max(start, heapq.heappop(self._free_at[job])) + sum(run.seconds for run in runs)
        heapq.heappush(self._free_at[job], end)
        event = {"event": "done", "ladder": work.to_json(), "runs": runs}
        heapq.heappush(self._ends[job], (end, next(self._order), event))

    def _turn(self, job: int, poll_seconds: float) -> float | None:
        """Return the time of its next, or None if it has found the answer."""
        chooser, ends = self.choosers[job], self._ends[job]
        while ends and ends[0][0] <= self.now:
            self._tell(job, heapq.heappop(ends)[2])
        if self.now - chooser.me.last > 10 * BEAT_SECONDS:
            self._tell(job, {"event": "beat"})
        if free := sum(end <= self.now for end in self._free_at[job]):
            began = self.timer()
            self._poll(job)
            chooser.refresh(self.now)
            works = chooser.take(self.now, free)
            self.choosing += (spent := self.timer() - began)
            if works:
                self._tell(job, {"event": "take", "ladders": [work.to_json() for work in works]})
            for work in works:
                self._run(job, work, self.now + spent)
            if chooser.has_finished:
                return None
        is_idle = min(self._free_at[job]) <= self.now and len(self.slots) > 1
        pause = poll_seconds if is_idle else 10 * BEAT_SECONDS
        return min(self.now + pause, ends[0][0] if ends else math.inf)

    def run(self, poll_seconds: float = 0.1, until: float = math.inf) -> Chooser:
        """Return the chooser that finds the answer, or the first one if the time is up."""
        for job, count in enumerate(self.slots):
            self._tell(job, {"event": "join", "slots": count, "reach": None})
        turns = [(self.lag + 1e-3 * job, job) for job in range(len(self.slots))]
        while turns[0][0] < until:
            self.now, job = heapq.heappop(turns)
            if self.now >= self.deaths.get(job, math.inf):
                continue
            if (later := self._turn(job, poll_seconds)) is None:
                return self.choosers[job]
            heapq.heappush(turns, (later, job))
        return self.choosers[0]


def by_outcome(mean: float) -> Callable[[float, int, bool], float]:
    return lambda d, n, reached: mean * (d / 16) * (2 if reached else 20) / 11


def coverage(design: Design, workers: int, trials: int, seed: int) -> str:
    found = []
    for trial in range(trials):
        experiment = design.experiment(seed, trial)
        simulation = Simulation(design.question(), experiment, [workers], by_outcome(10))
        fit = simulation.run().proposals[0].fit
        k = design.slope([point.d for point in fit.usable])
        found.append((fit.k_low <= k <= fit.k_high, fit.k - k, simulation.busy))
    covered, bias, cost = np.mean(found, axis=0)
    return (
        f"holds k in {covered:.1%}, with a bias of {bias:+.3f}, for {cost / 3600:.1f} hours of work"
    )


def sharing(jobs: int, lag: float, mean: float, trials: int, seed: int) -> str:
    design, shares = DESIGNS["the rate tuned"], []
    for trial in range(trials):
        experiment = design.experiment(seed, trial)
        simulation = Simulation(design.question(), experiment, [1] * jobs, by_outcome(mean), lag)
        simulation.run(max(lag / 10, mean / 100))
        shares.append((simulation.twice / simulation.busy, simulation.busy / simulation.now / jobs))
    twice, busy = np.mean(shares, axis=0)
    return f"{twice:.1%} of the work done twice, and busy {busy:.0%} of the time"


class SharedProposals:
    """One call in a hundred is real. The others get its answer, and are charged its time."""

    def __init__(self) -> None:
        self.calls, self.cost, self.charged = 0, 0.0, 0.0

    def timer(self) -> float:
        return time.process_time() + self.charged

    def __call__(self, groups: Groups, clock: Clock) -> list[Proposal]:
        if self.calls % 100:
            self.charged += self.cost
        else:
            began = time.process_time()
            self.last = propose(groups, clock)
            self.cost = time.process_time() - began
        self.calls += 1
        return self.last


def at_scale(jobs: int, records: int, mean: float, seed: int) -> str:
    """Each job's real time to read the board and to choose, while all work on a large store."""
    design = DESIGNS["no rate"]
    question, experiment, runs = design.question(), design.experiment(seed, 0), []
    for each, d in itertools.product(range(records // 15), question.d):
        rung = round(2 * math.log2(design.scale(d)))
        sizes = (round(2 ** ((rung + i) / 2)) for i in (-1, 0, 1))
        runs += [Run(d, n, each, (), experiment(d, n, each, ()), mean) for n in sizes]
    # Only a precision that is out of reach keeps so large a measurement going.
    question = replace(question, precision=1e-3, threshold=THRESHOLD)
    shared = SharedProposals()
    simulation = Simulation(
        question, experiment, [1] * jobs, by_outcome(mean), earlier=runs, timer=shared.timer
    )
    for chooser in simulation.choosers:
        chooser.propose = shared
    simulation.run(1, until=20 * mean)
    share = simulation.choosing / simulation.now / jobs
    return (
        f"{share:.1%} of the time is spent choosing, {simulation.choosers[0].cost:.2f} s a proposal"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the rows whose names hold this")
    options = parser.parse_args()
    collect_garbage_rarely()
    trials, seed, few = options.trials, options.seed, max(1, options.trials // 40)
    rows: dict[str, Callable[[], str]] = {
        f"32 workers, {name}": lambda name=name: coverage(DESIGNS[name], 32, trials, seed)
        for name in COVERED
    }
    for lag, mean in ((0, 10), (30, 10), (30, 300)):
        rows[f"8 jobs, files {lag} s late, runs of {mean} s"] = lambda lag=lag, mean=mean: sharing(
            8, lag, mean, few, seed
        )
    rows["200 jobs, 100,000 records, runs of 10 s"] = lambda: at_scale(200, 100_000, 10, seed)
    for name, row in rows.items():
        if options.only in name:
            print(f"{name}: {row()}", flush=True)


if __name__ == "__main__":
    main()
