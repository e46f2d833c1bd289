"""The processor time to one precision, by `hierfeat measure` and by a hand-set grid.

    python benchmarks/measure_against_grid.py [ROW...]

The grids are the atlas's at commit 9a1a06b, run by that commit's code, so this needs the git
history. `measure` takes the grid's d, and is timed whole. The grid then gets more seeds until `fit`
gives it as narrow an interval, or it has taken ten times as long. Its first launch is timed whole,
and its later ones count only their cells.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import yaml

from hierfeat.analysis import fit
from hierfeat.analysis.paper import atlas
from hierfeat.records.store import Store

ROOT, COMMIT = Path(__file__).parents[1], "9a1a06b"
ROWS = ("sgd_3", "leap_2", "giant_linear", "langevin", "single_feature")  # one of each family
PATIENCE = 10
GRID = """
import argparse, dataclasses, sys
from hierfeat.analysis.paper import atlas
from hierfeat.cli.atlas import run_atlas

name, seeds = sys.argv[1:]
entries = [dataclasses.replace(x, seeds=int(seeds)) for x in atlas.entries() if x.name == name]
atlas.entries = lambda threshold: entries
options = argparse.Namespace(threshold=None, config_dir=[], dry_run=False, detach=False)
run_atlas([f"store={name}"], options).to_csv(f"{name}.csv")
"""


def python(folder: Path, *words: str) -> tuple[str, float]:
    """Return the output, and the processor seconds of all the processes."""
    before = os.times()
    command = [sys.executable, *words]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return output, sum(os.times()[2:4]) - sum(before[2:4])


def by_measure(entry: atlas.Entry, d: list[int], folder: Path) -> tuple[float, float, float]:
    """Return k, its half-width and the seconds."""
    (file := folder / f"{entry.name}.yaml").write_text(yaml.safe_dump(entry.settings | {"d": d}))
    words = [f"store={folder / 'measured' / entry.name}", "--json", "--budget", "3m"]
    words += ["--metric", entry.metric, "--threshold", str(entry.threshold)]
    words += ["--pilot-seeds", str(entry.pilot_seeds)] * bool(entry.pilot_seeds)
    output, seconds = python(ROOT, "-m", "hierfeat", "measure", str(file), *words)
    (group,) = json.loads(output)
    return group["k"], (group["k_high"] - group["k_low"]) / 2, seconds


def by_grid(
    entry: atlas.Entry, seeds: int, precision: float, limit: float, folder: Path
) -> tuple[float, float, float]:
    """The same for the grid, from its own number of seeds up."""
    outside_cells = None
    while True:
        _, whole = python(folder, "-c", GRID, entry.name, str(seeds))
        cells = sum(record.seconds for record in Store(folder / entry.name).records(print))
        outside_cells = whole - cells if outside_cells is None else outside_cells
        table = pd.read_csv(folder / f"{entry.name}.csv").rename(columns={"value": entry.metric})
        runs = table[["d", "n", "seed", entry.metric]]
        (found,) = fit(runs, entry.metric, entry.threshold, on_note=lambda note: None)
        assert found.k is not None and found.k_low is not None and found.k_high is not None
        half = (found.k_high - found.k_low) / 2
        if half <= precision or outside_cells + cells > limit:
            return found.k, half, outside_cells + cells
        seeds = math.ceil(seeds * min(max((half / precision) ** 2 / 2, 1.25), 2))


def main(rows: list[str], folder: Path) -> None:
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    grids = yaml.safe_load((folder / "analysis/paper/atlas.yaml").read_bytes())["entries"]
    savings = []
    for entry in (entry for entry in atlas.entries() if entry.name in rows):
        grid = grids[entry.name]
        ours = by_measure(entry, grid["settings"]["d"], folder)
        precision = max(atlas.PRECISION, ours[1])
        theirs = by_grid(entry, grid.get("seeds", 5), precision, PATIENCE * ours[2], folder)
        savings.append(theirs[2] / ours[2])
        print(f"{entry.method}, on {entry.target}:")
        for name, (k, half, seconds) in (("measure", ours), ("the grid", theirs)):
            print(f"  {name}: k = {k:.2f} ± {half:.2f} in {seconds:.0f} s")
        print(f"  saves {'over ' * (theirs[1] > precision)}{savings[-1]:.1f} times", flush=True)
    print(f"median saving: {statistics.median(savings):.1f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or list(ROWS), Path(scratch))
