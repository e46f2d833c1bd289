"""The processor time to one precision, by `hierfeat measure` and by a hand-set grid.

    python benchmarks/measure_against_grid.py [ROW...]

The grids are the atlas's at commit 9a1a06b, run by that commit's code, so this needs the git
history. Each runs as it was set, and with more seeds, which bring it near today's precision.
`measure` is asked for the half-width that `fit` gives the grid, over the same d. Both start from an
empty store, and are timed whole, with their tuning and start-up.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import yaml

from hierfeat.analysis import Exponent, fit
from hierfeat.analysis.paper import atlas

ROOT, COMMIT = Path(__file__).parents[1], "9a1a06b"
ROWS = ("sgd_3", "leap_2", "giant_linear", "langevin", "single_feature")  # one of each family
SEED_FACTORS = (1, 8)  # the pilots keep their number
GRID = """
import argparse, dataclasses, sys
from hierfeat.analysis.paper import atlas
from hierfeat.cli import atlas as command

name, factor = sys.argv[1:]
(entry,) = (entry for entry in atlas.entries() if entry.name == name)
atlas.entries = lambda threshold: [dataclasses.replace(entry, seeds=entry.seeds * int(factor))]
options = argparse.Namespace(threshold=None, config_dir=[], dry_run=False, detach=False)
launch = command._launch
command._launch = lambda *given: 0 * launch(*given)  # one seed in hundreds diverges
command.run_atlas([f"store={name}_{factor}"], options).to_csv(f"{name}.csv")
"""


def python(folder: Path, *words: str) -> tuple[str, float]:
    """Return the output, and the processor seconds of all the processes."""
    before = os.times()
    command = [sys.executable, *words]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return output, sum(os.times()[2:4]) - sum(before[2:4])


def by_grid(entry: atlas.Entry, factor: int, folder: Path) -> tuple[Exponent, float]:
    _, seconds = python(folder, "-c", GRID, entry.name, str(factor))
    table = pd.read_csv(folder / f"{entry.name}.csv").rename(columns={"value": entry.metric})
    runs = table[["d", "n", "seed", entry.metric]]
    return fit(runs, entry.metric, entry.threshold, on_note=lambda note: None)[0], seconds


def by_measure(
    entry: atlas.Entry, d: list[int], precision: float, folder: Path
) -> tuple[dict[str, float], float]:
    (file := folder / f"{entry.name}.yaml").write_text(yaml.safe_dump(entry.settings | {"d": d}))
    words = [f"store={tempfile.mkdtemp(dir=folder)}", "--precision", str(precision)]
    words += ["--metric", entry.metric, "--threshold", str(entry.threshold), "--budget", "10m"]
    output, seconds = python(ROOT, "-m", "hierfeat", "measure", str(file), *words, "--json")
    return json.loads(output)[0], seconds


def compare(rows: list[str], factor: int, folder: Path) -> None:
    print(f"With {factor} times the grids' seeds:")
    savings = []
    for entry in (entry for entry in atlas.entries() if entry.name in rows):
        grid, theirs = by_grid(entry, factor, folder)
        assert grid.k_low is not None and grid.k_high is not None
        half = (grid.k_high - grid.k_low) / 2
        found, ours = by_measure(entry, [int(point.d) for point in grid.usable], half, folder)
        reached = (found["k_high"] - found["k_low"]) / 2
        savings.append(theirs / ours)
        print(f"{entry.method}, on {entry.target}:")
        print(f"  the grid: k = {grid.k:.2f} ± {half:.2f} in {theirs:.0f} s")
        print(f"  measure: k = {found['k']:.2f} ± {reached:.2f} in {ours:.0f} s")
        print(f"  saves {savings[-1]:.1f} times", flush=True)
    print(f"median saving: {statistics.median(savings):.1f} times")


def main(rows: list[str], folder: Path) -> None:
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    for factor in SEED_FACTORS:
        compare(rows, factor, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or list(ROWS), Path(scratch))
