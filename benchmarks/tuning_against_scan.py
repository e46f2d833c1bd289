"""How near `measure`'s tuned n* is to the best of a fine scan of rates, on other seeds.

    python benchmarks/tuning_against_scan.py [--seeds 200] [--store FOLDER] [He3] [He4]

The experiment is the atlas's online SGD for one neuron, at default settings. The scan has nine
rates, from half the chosen one to twice it. Each seed makes one pass, read at nine n around n*.
"""

import argparse
import tempfile

import numpy as np

import hierfeat
from hierfeat.analysis import Exponent
from hierfeat.analysis.tables.curves import Curves
from hierfeat.cells.config.composer import Composer
from hierfeat.cells.experiments.learning import build

SGD = {
    "trainer": "online_sgd",
    "trainer.start": "typical",
    "trainer.simulate": "chain",
    "target": "single_index",
    "data": "gaussian",
}
RANGES = {"He3": (64, 2048), "He4": (16, 256)}
METRIC, THRESHOLD = "subspace_overlap", 0.5
FIRST_SEED = 500_000


def scanned(point: dict, near: float, seeds: int) -> float:
    """n*, or infinity where the ladder doesn't reach it."""
    sizes = [round(near * 2 ** (rung / 4)) for rung in range(-4, 5)]
    points = [point | {"n": sizes[-1], "seed": FIRST_SEED + seed} for seed in range(seeds)]
    rows = []
    for cell in Composer().cells(points):
        problem, trainer = build(cell)
        fits = zip(sizes, trainer.fit_curve(problem, sizes), strict=True)
        rows += [(cell.d, cell.config["seed"], n, fit.metrics[METRIC]) for n, fit in fits]
    d, seed, n, value = np.array(rows).T
    (found,) = Exponent(Curves({}, METRIC, True, d, seed.astype(int), n, value), THRESHOLD).points
    return np.inf if found.bound == "lower" else found.n_star


def compare(link: str, seeds: int, store: str) -> None:
    settings = SGD | {"target.link": f"{link}(z1)"}
    searched = {"d": hierfeat.interval(*RANGES[link]), "trainer.lr": hierfeat.interval(1e-6, 1)}
    (found,) = hierfeat.measure(
        settings | searched, metric=METRIC, threshold=THRESHOLD, store=store
    )
    print(f"{link}: k = {found.k:.2f} [{found.k_low:.2f}, {found.k_high:.2f}]")
    print("     d      rate  measured n*  best of the scan  ratio  the scan's n* over its best")
    for point in found.usable:
        rate = found.tuned["trainer.lr"].values[point.d]
        rates = [{"d": int(point.d), "trainer.lr": rate * 2 ** (i / 4)} for i in range(-4, 5)]
        scan = np.array([scanned(settings | each, point.n_star, seeds) for each in rates])
        print(
            f"{point.d:>6g}{rate:>10.3g}{point.n_star:>13,.0f}{scan.min():>18,.0f}"
            f"{point.n_star / scan.min():>7.2f} ",
            *(f"{ratio:.2f}" for ratio in scan / scan.min()),
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("links", nargs="*", default=list(RANGES))
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--store", help="keep the measurement's cells here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for link in options.links:
            compare(link, options.seeds, options.store or f"{folder}/store")


if __name__ == "__main__":
    main()
