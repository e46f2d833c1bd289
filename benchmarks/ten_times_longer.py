"""n* of the 3-parity at default settings, against n* with ten times the patience and steps.

    python benchmarks/ten_times_longer.py STORE [KEY=VALUE...]

Both have the same seeds and n, so most of the noise cancels. It takes about ten minutes of a core.
"""

import sys

import hierfeat
from hierfeat.sweeps.sweep import run_sweep

PARITY = (
    "trainer=end_to_end target=staircase target.link=z1*z2*z3 data=hypercube network=two_layer "
    "network.m1=64 seed=range(12) n_test=4096"
)
LONGER = "trainer.patience=100 trainer.max_steps=1000000"
LEAST_N = {16: 128, 32: 512, 64: 2048}  # each ladder has six rungs, 19% apart


def n_star(store: str, keys: list[str]) -> list[float]:
    for d, least in LEAST_N.items():
        ladder = ",".join(str(round(least * 2 ** (rung / 4))) for rung in range(6))
        run_sweep(None, [*PARITY.split(), f"d={d}", f"n={ladder}", f"store={store}", *keys])
    (fit,) = hierfeat.fit(store, metric="test_mse", threshold=0.1)
    return [point.n_star for point in fit.points]


def main() -> None:
    store, *keys = sys.argv[1:]
    usual = n_star(f"{store}/usual", keys)
    longer = n_star(f"{store}/longer", [*keys, *LONGER.split()])
    for d, ours, theirs in zip(LEAST_N, usual, longer, strict=True):
        print(f"d={d}: n* is {ours:,.0f}, and {theirs:,.0f} with ten times: {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
