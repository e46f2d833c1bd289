"""Time and peak memory of `hierfeat fit` as a CSV grows, and of `hierfeat export` as a store does.

    python benchmarks/fit_scaling.py [--records 2000 20000]

Each command runs in a process of its own. The smallest size shows what starting up costs.
"""

import argparse
import math
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hierfeat.cells.cell import Cell
from hierfeat.store.records import Record, Store


def runs(count: int) -> Iterator[tuple[str, int, int, int, float]]:
    """Two trainers, five d and ten n: a hundred rows for each seed."""
    rng = random.Random(0)
    for seed in range(count // 100):
        for trainer, k in (("layerwise", 3.5), ("random_features", 4.0)):
            for d in (8, 12, 16, 24, 32):
                for rung in range(-4, 6):
                    mse = math.exp(rng.gauss(0, 0.1)) / (1 + 2.0**rung)
                    yield trainer, d, round(d**k * 2.0**rung), seed, mse


def measure(*arguments: object) -> tuple[float, float]:
    """Return a command's processor seconds, which other load affects least, and its peak MB."""
    command = [sys.executable, "-m", "hierfeat", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6


def measure_fit(folder: Path, rows: int) -> tuple[float, float]:
    path = folder / f"{rows}.csv"
    with path.open("w") as file:
        file.write("trainer,d,n,seed,test_mse\n")
        file.writelines(",".join(map(str, run)) + "\n" for run in runs(rows))
    return measure("fit", path, "--metric", "test_mse", "--threshold", 0.3, "--json")


def measure_export(folder: Path, records: int) -> tuple[float, float]:
    store = Store(folder / f"store_{records}")
    for trainer, d, n, seed, mse in runs(records):
        config = {"d": d, "n": n, "seed": seed, "choices": {"trainer": trainer}}
        store.write(Record(Cell(config).id, config, {"test_mse": mse}))
    return measure("export", store.path)


def show(title: str, sizes: list[int], costs: list[tuple[float, float]]) -> None:
    print(f"{title:<16}{'seconds':>9}{'peak MB':>9}")
    for size, (seconds, megabytes) in zip(sizes, costs, strict=True):
        print(f"{size:<16,}{seconds:>9.2f}{megabytes:>9.0f}")
    time, memory = (
        (large - idle) / (small - idle) for idle, small, large in zip(*costs, strict=True)
    )
    print(
        f"{sizes[2] / sizes[1]:g} times the size takes {time:.1f} times the time and "
        f"{memory:.1f} times the memory, beyond starting up\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, nargs=2, default=[2_000, 20_000])
    records = [100, *parser.parse_args().records]
    rows = [1_000, 100_000, 1_000_000]
    with tempfile.TemporaryDirectory() as folder:
        show("fit: rows", rows, [measure_fit(Path(folder), size) for size in rows])
        show("export: records", records, [measure_export(Path(folder), size) for size in records])


if __name__ == "__main__":
    main()
