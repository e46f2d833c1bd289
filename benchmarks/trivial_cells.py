"""A sweep of 2,000 cells that do nothing, against a bare pool that writes a JSON file for each.

    python benchmarks/trivial_cells.py

Start-up is the time of the same thing with two cells, and is taken off each.
"""

import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

CELLS, RUNGS, REPEATS = 2000, 10, 3


def write_result(task: tuple[Path, int, int]) -> None:
    folder, n, seed = task
    with open(folder / f"{n}-{seed}.json", "w") as file:
        json.dump({"d": 16, "n": n, "seed": seed, "value": 16 / n}, file)


def bare_pool(folder: Path, rungs: int, seeds: int) -> None:
    tasks = [(folder, n, seed) for n in range(1, rungs + 1) for seed in range(seeds)]
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool:
        # One cell at a time, as any pool must whose cells may take hours or kill their worker.
        list(pool.imap_unordered(write_result, tasks))


def sweep(folder: Path, rungs: int, seeds: int, isolate: bool = True) -> None:
    (folder / "trivial.py").write_text("def run(d, n, seed):\n    return d / n\n")
    grid = ["function=trivial.run", f"n=range(1,{rungs + 1})", f"seed=range({seeds})"]
    command = [sys.executable, "-m", "hierfeat", "sweep", *grid, f"cluster.isolate={isolate}"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def clocks() -> np.ndarray:
    """The wall's seconds, and the processor's in this process and all that it has waited for."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return np.array([time.perf_counter(), sum(x.ru_utime + x.ru_stime for x in usages)])


def seconds(run: Callable[[Path, int, int], None], rungs: int, seeds: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        started = clocks()
        run(Path(folder), rungs, seeds)
        return np.subtract(clocks(), started)


def main() -> None:
    ways: dict[str, Callable[[Path, int, int], None]] = {
        "A sweep": sweep,
        "With cluster.isolate=false": partial(sweep, isolate=False),
        "A bare pool": bare_pool,
    }
    rounds = [
        [seconds(run, RUNGS, CELLS // RUNGS) - seconds(run, 1, 2) for run in ways.values()]
        for _ in range(REPEATS)
    ]
    for name, (wall, processor) in zip(ways, np.median(rounds, axis=0), strict=True):
        print(
            f"{name}: {wall:.2f} s for {CELLS:,} cells. Each takes {1e3 * wall / CELLS:.2f} ms, "
            f"and {1e3 * processor / CELLS:.2f} ms of a processor's time."
        )


if __name__ == "__main__":
    main()
