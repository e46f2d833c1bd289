"""The paper's network with its inner layer frozen: its checks, its cost and its second stage."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from hierfeat import networks
from hierfeat.cells.options import one_of, setting
from hierfeat.errors import InputError
from hierfeat.networks.layer import Layer
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.kernels.blocks import cross_product
from hierfeat.numerics.kernels.large_ridge import FACTORISED, fit_large_ridge, landmarks_for
from hierfeat.numerics.kernels.packed import DEVICE_PANEL
from hierfeat.numerics.kernels.ridge_search import fit_kernel_ridge
from hierfeat.numerics.kernels.wide_layer import WideLayerKernel
from hierfeat.numerics.quadratics import QuadraticMap
from hierfeat.numerics.streams import BLOCK, Map, SampleStream, in_blocks
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.trainers.base import CurveTrainer
from hierfeat.trainers.stages.readout import ReadoutTrainer, fit_readout, uniform_biases


def wide_readout_cost(setup: Setup, samples: int, width: float, solver: str) -> Cost:
    """Half of the kernel matrix in float64, each sample's features, and a GPU's blocks."""
    memory = 4.0 * samples * (samples + DEVICE_PANEL) + 20 * (samples + BLOCK) * (width + 300)
    memory += 3 * 8 * BLOCK * min(samples, BLOCK)
    factorised = min(samples, FACTORISED) if solver == "cg" else samples
    entries = samples * (samples * 0.7 + setup.n_test)
    flops = 0.3 * factorised**3 + entries * (2 * width + 1500)
    if factorised < samples:
        flops += 2000 * samples**2 + 6 * samples * landmarks_for(samples) ** 2
    return Cost(memory, flops)


@dataclass(frozen=True, kw_only=True)
class FrozenTrainer(ReadoutTrainer, CurveTrainer):
    solver: str = setting(
        "ridge",
        one_of("ridge", "cg", "gd"),
        "How the last layer is trained. cg is ridge for many samples, at network.m1=inf.",
    )

    def check(self, setup: Setup) -> None:
        setup.require_layers(3)
        setup.require_samples(2)
        if setup.network.widths[0] == float("inf") and not setup.activation.quadratic:
            raise InputError(
                "network.m2=inf needs the inner activation Q2, whose span is finite.\n"
                "Use activation=paper, or give network.m2 a number."
            )
        if setup.network.wide and self.solver == "gd":
            raise InputError(
                "network.m1=inf has no weights a to descend on: it is kernel ridge regression.\n"
                "Use trainer.solver=ridge, or give network.m1 a number."
            )
        if self.solver == "cg" and not setup.network.wide:
            raise InputError("trainer.solver=cg is for network.m1=inf.\nUse trainer.solver=ridge.")

    def readout_samples(self, setup: Setup) -> int:
        """The number of samples that the last layer is trained on."""
        return setup.n

    def cost(self, setup: Setup) -> Cost:
        m2, m1 = setup.network.widths
        width, fixed = m2, Cost(16 * m2 * setup.d)
        if setup.compact:
            width = setup.quadratics
            fixed = Cost(56 * width**2, 0 if m2 == float("inf") else m2 * width**2)
        if setup.network.wide:
            return fixed + wide_readout_cost(setup, self.readout_samples(setup), width, self.solver)
        memory = (5 * m1 + 4 * BLOCK) * width * setup.itemsize
        passes = Cost(memory, (setup.n + setup.n_test) * width * m1 * (1 if setup.compact else 2))
        return fixed + passes + self.readout_cost(setup)

    def fit_network(
        self,
        problem: Problem,
        embedding: "networks.Embedding",
        W: Tensor,
        samples: SampleStream,
        counts: Sequence[int],
    ) -> Iterator[Fit]:
        """Steps 2 and 3 of Algorithm 1: draw new biases, and train a for each count."""
        layer = Layer(
            embedding.then(distinct_rows(W)), uniform_biases(problem), problem.activation.bare_outer
        )
        for a, fit in fit_readout(self, problem.data, layer, samples, counts, embedding.width):
            network = networks.ThreeLayerNetwork(embedding, problem.activation, W, layer.b, a)
            yield replace(fit, network=network, weights={**fit.weights, "W": W})

    def fit_wide_layer(
        self,
        problem: Problem,
        embedding: "networks.Embedding",
        inner: Mapping[str, Tensor],
        samples: SampleStream,
        counts: Sequence[int],
    ) -> Iterator[Fit]:
        """Steps 2 and 3 at m₁ = ∞, where neuron j's pre-activation is g_j·z(x) with g_j ~ N(0, I).

        `inner` describes z, as `_wide_input` reads it. A set λ₂ is the limit of m₁·λ₂, so that
        the kernel's ridge is n·λ₂.
        """
        kernel = WideLayerKernel.of(problem.activation.outer)
        solve = fit_large_ridge if self.solver == "cg" else fit_kernel_ridge
        z = _wide_input(embedding, inner)

        def fit(n: int) -> Fit:
            x, y = samples.take(n)
            points = in_blocks(lambda x: kernel.points(z(x).double()), x)
            ridge = None if self.lambda2 == "auto" else n * float(self.lambda2)
            alpha, found = solve(kernel, points, y, ridge, x.dtype)
            weights = {**inner, "points": points.to(alpha), "alpha": alpha}
            return replace(
                _wide_fit(kernel, z, weights), tuned={"lambda2": found["ridge"] / n} | found
            )

        return map(fit, counts)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        embedding, sigma1 = networks.frozen_embedding(problem), problem.activation.bare_outer
        if problem.network.wide:
            return _wide_fit(WideLayerKernel.of(sigma1), _wide_input(embedding, weights), weights)
        u = embedding.then(distinct_rows(weights["W"]))
        return Layer(u, weights["b"], sigma1).fit(weights["a"])


def _wide_input(embedding: "networks.Embedding", inner: Mapping[str, Tensor]) -> Map:
    """z(x) is W·h(x), or a multiple of h(x), or a matrix times the quadratic features."""
    if "W" in inner:
        return embedding.then(inner["W"])
    if "scale" in inner:
        return lambda x: embedding(x) * inner["scale"].item()
    return QuadraticMap(inner["matrix"])


def _wide_fit(kernel: WideLayerKernel, z: Map, weights: Mapping[str, Tensor]) -> Fit:
    points, alpha = weights["points"], weights["alpha"]

    def model(x: Tensor) -> Tensor:
        return cross_product(kernel, kernel.points(z(x).double()).to(alpha), points, alpha)

    return Fit(model, z, weights=weights)


def distinct_rows(W: Tensor) -> Tensor:
    """Return the first half of W if the second is its opposite, which halves the products."""
    first, second = W.chunk(2)
    return first if torch.equal(first, -second) else W
