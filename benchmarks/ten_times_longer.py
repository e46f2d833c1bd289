"""The 3-parity's n* from `measure`, against a sweep with ten times the patience and steps.

    python benchmarks/ten_times_longer.py STORE [KEY=VALUE...]

It takes over an hour of a core. After `hierfeat cancel STORE/measured` it prints what it has.
"""

import sys

import hierfeat
from hierfeat.sweeps.sweep import run_sweep

PARITY = {
    "trainer": "end_to_end",
    "target": "staircase",
    "target.link": "z1*z2*z3",
    "data": "hypercube",
    "network": "two_layer",
    "network.m1": 64,
}
GOAL = {"metric": "test_mse", "threshold": 0.1}
LONGER = "trainer.patience=100 trainer.max_steps=1000000 seed=range(24) n_test=4096"
LEAST_N = {16: 128, 32: 512, 64: 2048}  # each ladder has six rungs, 19% apart


def with_ten_times(store: str, keys: list[str]) -> list[float]:
    words = [*(f"{key}={value}" for key, value in PARITY.items()), *LONGER.split(), *keys]
    for d, least in LEAST_N.items():
        ladder = ",".join(str(round(least * 2 ** (rung / 4))) for rung in range(6))
        run_sweep(None, [*words, f"d={d}", f"n={ladder}", f"store={store}"])
    (fit,) = hierfeat.fit(store, **GOAL)
    return [point.n_star for point in fit.points]


def main() -> None:
    store, *keys = sys.argv[1:]
    longer = with_ten_times(f"{store}/longer", keys)
    settings = PARITY | dict(key.split("=", 1) for key in keys) | {"store": f"{store}/measured"}
    (found,) = hierfeat.measure(settings, d=list(LEAST_N), precision=0.2, budget="2h", **GOAL)
    for ours, theirs in zip(found.points, longer, strict=True):
        print(
            f"d={ours.d:g}: n* is {ours.n_star:,.0f} at length {found.training[ours.d].length}, "
            f"and {theirs:,.0f} with ten times: {ours.n_star / theirs:.2f}"
        )


if __name__ == "__main__":
    main()
