"""The processor time that `hierfeat measure` takes on real runs, against an expert's grid.

    python benchmarks/measure_against_grid.py

`measure` is timed whole, with the start-up of every round. The grid has the same d, and a doubling
ladder that starts a few rungs below n* and stops two rungs past the threshold. It gets seeds until
`fit` gives the same precision, and is then timed whole in a new store.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The settings, the range of d, the grid's ladder, the metric, the threshold and the precision.
CASES = {
    "least squares": (
        "function=examples.least_squares.run", (64, 512), "ladder(d,64*d,7)", "value", 0.1, 0.05,
    ),
    "spectral": (
        "trainer=spectral target.power=2", (16, 40), "ladder(d**2,128*d**2,8)", "test_mse",
        0.3, 0.2,
    ),
}  # fmt: skip


def hierfeat(line: str) -> tuple[str, float]:
    """Return a command's output, and the processor seconds of all its processes."""
    before = os.times()
    command = [sys.executable, "-m", "hierfeat", *line.split()]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return output, sum(os.times()[2:4]) - sum(before[2:4])


def told(group: dict[str, float]) -> str:
    return f"k = {group['k']:.2f} [{group['k_low']:.2f}, {group['k_high']:.2f}]"


def compare(name: str, folder: str) -> None:
    settings, (low, high), ladder, metric, threshold, precision = CASES[name]
    settings += " cluster.workers=1 cluster.threads=1"
    goal = f"--metric {metric} --threshold {threshold} --json"
    line = f"measure {settings} d=interval({low},{high}) store={folder}/0 --precision {precision}"
    output, seconds = hierfeat(f"{line} {goal}")
    (group,) = json.loads(output)
    print(f"{name}: measure gave {told(group)} in {seconds:.0f} s ({group['ending']['reason']})")
    grid = f"sweep {settings} d={','.join(map(str, group['d_used']))} n={ladder}"
    grid += f" stop.metric={metric} stop.threshold={threshold}"
    for seeds in (3, 4, 6, 8, 12, 16, 24):
        hierfeat(f"{grid} seed=range({seeds}) store={folder}/1")
        (group,) = json.loads(hierfeat(f"fit {folder}/1 {goal}")[0])
        if group["k_high"] - group["k_low"] <= 2 * precision:
            break
    _, whole = hierfeat(f"{grid} seed=range({seeds}) store={folder}/2")
    print(f"  the grid gave {told(group)} from {seeds} seeds in {whole:.0f} s")
    print(f"  measure took {seconds / whole:.2f} times as long", flush=True)


if __name__ == "__main__":
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            compare(case, scratch)
