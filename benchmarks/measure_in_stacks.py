"""The processor time of a tuned `measure` of the 3-parity, in stacks and with `cluster.stack=1`.

    python benchmarks/measure_in_stacks.py [KEY=VALUE...]

Both start from an empty store, and are timed whole. Training has a fixed length and a short
patience, as the cells that run alone would otherwise take hours.
"""

import json
import sys
import tempfile
from pathlib import Path

from measure_against_grid import ROOT, python

QUESTION = (
    "trainer=end_to_end target=staircase target.link=z1*z2*z3 data=hypercube network=two_layer "
    "network.m1=64 d=interval(16,64) trainer.lr=interval(0.003,0.3) n_test=4096 trainer.length=1 "
    "trainer.patience=3 --metric test_mse --threshold 0.1 --precision 0.15 --budget 2h --json"
)


def seconds_with(stack: str, keys: list[str]) -> float:
    with tempfile.TemporaryDirectory() as store:
        words = [f"store={store}", f"cluster.stack={stack}", *keys, *QUESTION.split()]
        output, seconds = python(ROOT, "-m", "hierfeat", "measure", *words)
        cells = len(python(Path(store), "-m", "hierfeat", "export", ".")[0].splitlines()) - 1
    (found,) = json.loads(output)
    print(
        f"cluster.stack={stack}: k = {found['k']:.2f} [{found['k_low']:.2f}, "
        f"{found['k_high']:.2f}] from {cells:,} cells in {seconds:,.0f} s, and it ended by "
        f"{found['ending']['reason']}",
        flush=True,
    )
    return seconds


if __name__ == "__main__":
    stacked, alone = (seconds_with(stack, sys.argv[1:]) for stack in ("auto", "1"))
    print(f"Stacks take {stacked / alone:.2f} of the time.")
