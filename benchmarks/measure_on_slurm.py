"""A tuned `measure` on eight one-CPU jobs of a real SLURM, beside the rounds of an earlier commit.

    sudo .venv/bin/python benchmarks/measure_on_slurm.py [--wait 30] [--seed 0] [--only now]

It starts the tests' SLURM on loopback, so it needs root and the packages that `.ci/run` installs.
Each cell sleeps for 0.4 to 4 s and notes when it did, so both versions are timed in the same way.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = "14087cd"  # the last release whose launcher submitted each round
WORKERS = 8
FUNCTION = """
import json, math, random, time

def run(d, n, seed, lr, trial):
    began, cell = time.time(), repr((d, n, seed, lr, trial))
    own = random.Random(cell)
    time.sleep(0.4 * 10 ** own.random())
    n_star = 2 * d**2 * math.cosh(math.log(lr * d)) * random.Random(
        repr((d, seed, trial))).lognormvariate(0, 0.15)
    with open("calls.jsonl", "a") as calls:
        calls.write(json.dumps([began, time.time(), d, cell]) + "\\n")
    return {"error": (0.02 + 0.98 / (1 + 2.5 * (n / n_star) ** 1.3)) * own.lognormvariate(0, 0.08)}
"""
MEASURE = [
    *("measure", "function=sleeper.run", "d=8,12,16,24,32", "args.lr=interval(1e-3,1)"),
    *("--metric", "error", "--threshold", "0.3", "--precision", "0.1", "--budget", "1h", "--json"),
    *("cluster=slurm", "cluster.cpus=1", f"cluster.max_jobs={WORKERS}"),
]


@contextlib.contextmanager
def local_slurm(folder: Path) -> Iterator[None]:
    script, settings = ROOT / "tests/sweeps/slurm/slurm-local", {"SLURM_LOCAL_CPUS": str(WORKERS)}
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    try:
        up = [script, "up", folder]
        subprocess.run(up, env=os.environ | settings, check=True, stdout=subprocess.DEVNULL)
        yield
    finally:
        subprocess.run([script, "down", folder], check=True)


def checkout(commit: str, folder: Path) -> Path:
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    return folder


def measure(code: Path, folder: Path, wait: int, seed: int) -> str:
    folder.mkdir()
    (folder / "sleeper.py").write_text(FUNCTION)
    keys = [f"args.trial={seed}", f"cluster.sbatch.begin=now+{wait}"]
    command, began = [sys.executable, "-m", "hierfeat", *MEASURE, *keys], time.monotonic()
    environment = os.environ | {"PYTHONPATH": str(code), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    seconds = time.monotonic() - began
    if done.returncode:
        sys.exit(done.stderr)
    (answer,) = json.loads(done.stdout)
    calls = sorted(map(json.loads, (folder / "calls.jsonl").read_text().splitlines()))
    work = sum(end - start for start, end, _, _ in calls)
    once = {cell: (start, end) for start, end, _, cell in reversed(calls)}.values()
    # From the first cell at a second d to the last of all. A cell that is run again isn't counted.
    since = next(start for start, _, d, _ in calls if d != calls[0][2])
    busy = sum(max(0.0, end - max(start, since)) for start, end in once)
    busy /= WORKERS * (max(end for _, end in once) - since)
    twice = 1 - sum(end - start for start, end in once) / work
    return (
        "k = {k:.2f} [{k_low:.2f}, {k_high:.2f}]".format_map(answer)
        + f" in {seconds:.0f} s, submissions: {len(list(folder.rglob('launch.json')))}, "
        f"{len(calls)} cells of {work:.0f} s, busy {busy:.0%} after the first d, "
        f"{twice:.1%} done twice"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--wait", type=int, default=0, help="seconds in the queue, for each job")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=("now", ROUNDS))
    parser.add_argument("--keep", action="store_true", help="leave the stores, and say where")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        # The path of SLURM's socket must be short.
        if options.keep:
            print(name := tempfile.mkdtemp(dir="/tmp"))
        else:
            name = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        (folder := Path(name)).chmod(0o755)
        stack.enter_context(local_slurm(folder / "slurm"))
        for version in [options.only] if options.only else ["now", ROUNDS]:
            code = ROOT if version == "now" else checkout(version, folder / "code")
            row = measure(code, folder / version, options.wait, options.seed)
            print(f"{version}: {row}", flush=True)


if __name__ == "__main__":
    main()
