"""One neuron's step against a plain autograd loop, and its Markov chain against the full run.

python benchmarks/online_step.py
"""

from functools import partial

import numpy as np
import torch
from timing import best_times

from hierfeat import Problem
from hierfeat.activations import Matched
from hierfeat.data import Gaussian
from hierfeat.networks import Neuron
from hierfeat.numerics.neuron import neuron_steps, smoothed_slope
from hierfeat.targets import MultiIndex
from hierfeat.trainers import OnlineSgd

D, BATCH, STEPS, RATE = 128, 8, 512, 0.001


def by_autograd(w: torch.Tensor, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    w = w.clone().requires_grad_()
    for x, y in zip(inputs, labels, strict=True):
        u = x @ w
        (gradient,) = torch.autograd.grad(-(y * (u**3 - 3 * u)).mean(), w)
        with torch.no_grad():
            w -= RATE * (gradient - (gradient @ w) * w)
            w /= w.norm()
    return w.detach()


def chain_against_full_run() -> None:
    """Whole fits, with their sampling, at d = 1,024 and a batch of 8."""
    target, n = MultiIndex(link="He3(z1)"), 2**17
    problem = Problem(
        d=1024, target=target, data=Gaussian(), network=Neuron(), activation=Matched()
    )
    trainers = (OnlineSgd(lr=3e-4, simulate=simulate) for simulate in ("chain", "full"))
    chain, full = best_times(*(partial(trainer.fit, problem, n) for trainer in trainers))
    print(
        f"The chain, d = 1,024, batch 8: {chain / n * 1e9:.0f} ns a sample. "
        f"The full run: {full / n * 1e9:.0f} ns. {full / chain:.0f} times faster."
    )


def main() -> None:
    x = np.random.default_rng(0).standard_normal((STEPS, BATCH, D))
    y, w = x[..., 0] ** 3 - 3 * x[..., 0], np.ones(D) / D**0.5
    table = smoothed_slope(np.polynomial.Polynomial([0, -3, 0, 1]), 0, D)
    tensors = [torch.from_numpy(array) for array in (w, x, y)]
    assert np.allclose(neuron_steps(w, x, y, table, RATE, []), by_autograd(*tensors))
    ours, plain = best_times(
        lambda: neuron_steps(w, x, y, table, RATE, []), lambda: by_autograd(*tensors), repeats=15
    )
    print(
        f"An online step, d = {D}, batch {BATCH}: {ours / STEPS * 1e6:.1f} us. "
        f"Autograd: {plain / STEPS * 1e6:.0f} us. {plain / ours:.0f} times faster."
    )


if __name__ == "__main__":
    main()
    chain_against_full_run()
