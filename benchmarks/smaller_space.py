"""`linearized` on a network with 8 weights: solving for the weights, against for the samples.

python benchmarks/smaller_space.py [device=cuda]
"""

from functools import partial

from timing import best_times, chosen_device
from torch import nn

from hierfeat import Problem
from hierfeat.trainers import Linearized

N = 4096


class InSamples(Linearized):
    def _is_primal(self, n: int, columns: int) -> bool:
        return False


def network(d: int) -> nn.Module:
    return nn.Linear(d, 1, bias=False)


def main() -> None:
    problem = Problem(d=8, device=chosen_device(), code={"mine.network": network})
    fits = [partial(kind(model="mine.network").fit, problem) for kind in (Linearized, InSamples)]
    fits[0](64)  # the imports
    ours, theirs = best_times(*(partial(fit, N) for fit in fits), repeats=1)
    print(f"n = {N}: {ours:.3f} s against {theirs:.1f} s, {theirs / ours:.0f} times faster")


if __name__ == "__main__":
    main()
