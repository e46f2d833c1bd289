"""What a sweep costs beyond its cells, against stock Hydra, and how quickly a large store reads.

    python benchmarks/sweep_overhead.py

Every command is timed whole, as a user would run it, start-up included.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path

from hydra import compose, initialize_config_module

from hierfeat.cells.cell import Cell
from hierfeat.store.records import Store
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.tracking.launch import Process, Settings, launch_paths, publish

SMALL = ["d=8", "n=256", "network.m1=32", "network.m2=inf", "n_test=512", "target.power=2"]
COMPOSED_SAMPLE = 50
LAUNCHED_SAMPLE = 16  # submitit_local starts every job at once, each with its own torch


def timed(folder: Path, *arguments: str, status: int = 0) -> tuple[float, str]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "hierfeat", *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode != status:
        sys.exit(f"hierfeat {' '.join(arguments)} failed:\n{result.stderr}")
    return time.perf_counter() - started, result.stdout


def planning(folder: Path) -> None:
    grid = ["trainer=layerwise,random_features", "d=8,12,16,20,24", "n=ladder(d**2,d**4,10)"]
    ours, plan = timed(folder, "sweep", *grid, "seed=range(100)", "--dry-run")
    assert "10,000 cells" in plan
    with initialize_config_module("hierfeat.conf", version_base="1.3"):
        compose("config")
        started = time.perf_counter()
        for seed in range(COMPOSED_SAMPLE):
            trainer = ("layerwise", "random_features")[seed % 2]
            compose("config", [f"trainer={trainer}", "d=8", "n=64", f"seed={seed}"])
    hydra = (time.perf_counter() - started) * 10_000 / COMPOSED_SAMPLE
    print(
        f"Dry run of 10,000 cells: {ours:.1f} s. Hydra composing each: {hydra:.0f} s "
        f"(scaled from {COMPOSED_SAMPLE}). {hydra / ours:.0f} times faster."
    )
    refusal, _ = timed(folder, "sweep", "seed=range(100000)", "noise=range(100000)", status=2)
    print(f"A grid of 10^10 cells is refused in {refusal:.1f} s.")


def launching(folder: Path) -> None:
    """Each cell is a curve of its own, so that sharing a pass plays no part."""
    ours, _ = timed(folder, "sweep", *SMALL, "seed=range(200)", "store=ours")
    multirun = ["run", "-m", "hydra/launcher=submitit_local", *SMALL]
    sample, _ = timed(folder, *multirun, f"seed=range({LAUNCHED_SAMPLE})", "store=hydra")
    assert len(list(Store(folder / "hydra").records(print))) == LAUNCHED_SAMPLE
    hydra = sample * 200 / LAUNCHED_SAMPLE
    print(
        f"200 small cells: {ours:.1f} s. Through submitit_local: {hydra:.0f} s "
        f"(scaled from {LAUNCHED_SAMPLE}). {hydra / ours:.0f} times faster."
    )


def grow(store: Store, source: Store, seeds: range) -> None:
    """Add a launch of ten cells for each seed, and a copy of one real record for each cell."""
    record = next(source.records(print))
    curves = []
    for seed in seeds:
        cells = [Cell(record.config | {"seed": seed, "n": 64 << rung}) for rung in range(10)]
        curves.append(Curve(cells, assigned=frozenset(cell.id for cell in cells)))
        for cell in cells:
            path = store.record_path(cell.id)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(asdict(replace(record, id=cell.id, config=cell.config))))
    ended = replace(Process.current(), started=0)
    settings = Settings("local", str(store.path), ".", [], "cpu", None, ended, 1, [])
    publish(store, launch_paths(store), settings, [curves])


def large_store(folder: Path) -> None:
    timed(folder, "run", *SMALL, "store=one")
    grow(Store(folder / "large"), Store(folder / "one"), range(10_000))
    for command in ("status", "export", "fit --metric test_mse --threshold 0.3"):
        shutil.rmtree(folder / "large/summaries", ignore_errors=True)
        (first, output), (second, again) = (timed(folder, *command.split(), "large") for _ in "12")
        assert output == again
        print(
            f"{command.split()[0]} on 100,000 records: {first:.1f} s, then {second:.1f} s. "
            f"{first / second:.1f} times faster."
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for part in (planning, launching, large_store):
            part(Path(folder))


if __name__ == "__main__":
    main()
