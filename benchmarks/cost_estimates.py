"""Each trainer's estimated time, which packing goes by, against its time on one core."""

import time

from timing import one_thread

from hierfeat.cells.config.composer import Composer
from hierfeat.cells.config.overrides import parse_overrides
from hierfeat.cells.experiments.learning import build
from hierfeat.cells.host.process import reuse_freed_memory
from hierfeat.sweeps.planning.packing import seconds
from hierfeat.trainers import evaluate

STEPS = "n=4096 trainer.max_steps=500"
CELLS = [
    "trainer=layerwise d=8 n=512",
    "trainer=layerwise d=32 n=65536",
    "trainer=layerwise network.m1=4096 n=16384",
    "trainer=layerwise network.m1=inf n=8192",
    "trainer=layerwise activation=relu network.m2=2048 n=8192",
    "trainer=random_features n=16384",
    "trainer=random_features_predicted n=4096",
    "trainer=reconstruction n=2**20",
    "trainer=ntk n=4096",
    "trainer=ntk_predicted n=4096",
    "trainer=linearized n=2048",
    f"trainer=end_to_end {STEPS}",
    f"trainer=end_to_end network=two_layer network.m1=16 {STEPS}",
    f"trainer=end_to_end network=two_layer network.m1=2048 {STEPS}",
    f"trainer=output_neuron {STEPS}",
    f"trainer=bottleneck {STEPS}",
    f"trainer=residual {STEPS}",
    "trainer=spectral d=32 n=32*D",
    "trainer=spectral d=64 n=32*D",
    "trainer=refined d=24 n=6*D",
    "trainer=refined d=24 n=6*D trainer.cg_steps=10",
    "trainer=single_feature target=single_quadratic n=16384",
    "trainer=polynomial_feature target=cubic data=gaussian d=8 n=8192",
    "trainer=two_layer_step target=single_index n=16384",
    "trainer=giant_step target=single_index n=16384",
    "trainer=online_sgd target=single_index d=128 n=2**19",
    "trainer=online_sgd target=staircase network=slim d=32 n=2**16",
    "trainer=langevin target=multi_index n=1024",
    "trainer=learned_link target=multi_index n=4096",
    "trainer=rfm target=multi_index n=2048",
]


def main() -> None:
    reuse_freed_memory()
    composer, ratios = Composer(), []
    # The first two load the libraries.
    for index, line in enumerate([CELLS[0], f"trainer=end_to_end {STEPS}", *CELLS], start=-2):
        point = {key: value for key, (value,) in parse_overrides(line.split()).items()}
        (cell,) = composer.cells([point])
        started = time.process_time()
        with one_thread():
            problem, trainer = build(cell)
            evaluate(problem, trainer.fit(problem, cell.n))
        taken = time.process_time() - started
        if index >= 0:
            ratios.append(taken / seconds(cell))
            print(f"{taken:6.2f} s, {ratios[-1]:5.2f} times the estimate: {line}", flush=True)
    print(f"{len(ratios)} cells took {min(ratios):.2f} to {max(ratios):.2f} times their estimates")


if __name__ == "__main__":
    main()
