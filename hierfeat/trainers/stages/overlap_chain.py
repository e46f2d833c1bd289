"""Run one neuron's online SGD as the Markov chain of its overlap."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.polynomial import hermite_e, polynomial

from hierfeat.activations import Matched
from hierfeat.errors import DivergenceError, InputError
from hierfeat.numerics.chain import Chain
from hierfeat.problems import Fit, Problem, Setup

METRICS = ("test_mse", "subspace_overlap", "feature_energy")
SAMPLES = 8192  # are drawn at a time
_GRID = np.linspace(-20, 20, 2001)  # of u. The sum over it misses a ReLU's kink by under 1e-4.


def check_chain(setup: Setup, one_sample: bool) -> None:
    """`one_sample` says that a batch is used once, or holds one sample."""
    relu = getattr(setup.activation, "sigma1", None) == "relu"
    needs = {
        "data=gaussian, with no spike": setup.data.gaussian and not getattr(setup.data, "spike", 0),
        "a polynomial link of one direction": setup.target.rank == 1 and setup.target.polynomial,
        "activation=auto or relu": relu or isinstance(setup.activation, Matched),
        "trainer.batch_size=1 where a batch is used again": one_sample,
    }
    if unmet := [need for need, met in needs.items() if not met]:
        raise InputError(f"trainer.simulate=chain needs {unmet[0]}.\nUse that, or simulate=full.")


def run_chain(problem: Problem, chain: Chain, typical: bool, ns: Sequence[int]) -> Iterator[Fit]:
    m = problem.d**-0.5
    if not typical:
        rng = problem.rng("weights")
        m = (along := rng.standard_normal()) / math.sqrt(along**2 + rng.chisquare(problem.d - 1))
    error, size = _test_error(chain), max(1, SAMPLES // chain.batch)
    step, draws = 0, list[np.ndarray]()
    for n in ns:
        while step < n // chain.batch:
            block, start = divmod(step, size)
            draws = draws if start else chain.draws(problem.rng("chain", block), size)
            count = min(size - start, n // chain.batch - step)
            m = chain.advance(m, [array[start : start + count] for array in draws])
            step += count
            if math.isnan(m):
                raise DivergenceError(f"training diverged at trainer.lr={chain.rate:g}. Lower it.")
        yield Fit(None, metrics=dict(zip(METRICS, (error(m), m * m, m * m), strict=True)))


def _test_error(chain: Chain) -> Callable[[float], float]:
    """E(σ(u) - f(mu + qv))² as a function of m, where f has mean square 1.

    By Mehler's formula, E σf is a sum of their Hermite coefficients' products, each times m^k.
    """
    target = hermite_e.poly2herme(chain.link)
    density = np.exp(-(_GRID**2) / 2)
    density /= density.sum()
    sigma = _GRID.clip(0) if chain.slope is None else polynomial.polyval(_GRID, chain.link)
    products = target * ((density * sigma) @ hermite_e.hermevander(_GRID, len(target) - 1))
    return lambda m: max(0.0, density @ sigma**2 + 1 - 2 * float(polynomial.polyval(m, products)))
