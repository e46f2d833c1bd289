"""Algorithm 1 of Fu, Wang, Nichani and Lee (ICLR 2025)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from hierfeat import networks
from hierfeat.cells.options import (
    AUTO,
    BOOLEAN,
    NON_NEGATIVE,
    NULL,
    POSITIVE,
    TEXT,
    Look,
    setting,
    whole,
)
from hierfeat.cells.options.arithmetic import evaluate_count
from hierfeat.data import File, Task
from hierfeat.errors import InputError, TrainingError
from hierfeat.numerics.deferred import Tensor
from hierfeat.numerics.polynomials import MAX_DEGREE, Polynomial
from hierfeat.numerics.quadratics import quadratic_features
from hierfeat.numerics.ridge import regressions
from hierfeat.numerics.streams import BLOCK, SampleStream
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.targets.base import TargetFunction, standardise
from hierfeat.targets.links import parse_link
from hierfeat.trainers.stages.first_stage import first_batches, paired, small_epsilon
from hierfeat.trainers.stages.frozen import FrozenTrainer, distinct_rows
from hierfeat.trainers.stages.readout import mean_products, ridge_cost, unit_scale
from hierfeat.trainers.stages.split import COUNT, StepTrainer


@dataclass(frozen=True, kw_only=True)
class Layerwise(StepTrainer, FrozenTrainer):
    """Algorithm 1: one gradient step on W, new biases, then the last layer on fresh samples.

    With `feature_steps` above 1 it is not the paper's algorithm.
    """

    look = Look("Algorithm 1", "#0072B2", "o", baseline=True)
    feature_steps: int = setting(
        1,
        whole(1, 1000),
        "Gradient steps on the first stage's batch. The paper takes one.",
        formerly=1,
    )
    lambda1: float | str = setting(
        "auto", NON_NEGATIVE | AUTO, "The step's weight decay. auto is 1 / eta1."
    )
    epsilon: float | str = setting(
        "auto",
        POSITIVE | AUTO,
        "The initial W's variance. auto keeps sigma1 in its quadratic range.",
    )
    remove_degree2: bool = setting(
        False, BOOLEAN, "Take the estimated degree-2 part out of the first stage's labels"
    )
    transfer_power: int | None = setting(
        None,
        whole(1, MAX_DEGREE) | NULL,
        "Train and test the second stage on this power sum of the features",
    )
    transfer_link: str | None = setting(None, TEXT | NULL, "Or on this polynomial of them")
    pretraining: int | str | None = setting(
        None,
        COUNT,
        "The first stage's samples, such as d**4, if n is to count only the second's",
        formerly=None,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pretraining is not None and (self.n1, self.n2) != (None, None):
            raise InputError(
                "trainer.pretraining is the first stage's samples, and n the second's.\n"
                "Remove trainer.n1 and trainer.n2."
            )

    def split(self, n: int, d: int) -> tuple[int, int]:
        if self.pretraining is None:
            return super().split(n, d)
        return evaluate_count("trainer.pretraining", self.pretraining, d), n

    def samples(self, n: int, d: int) -> int:
        return super().samples(n, d) if self.pretraining is None else self.split(n, d)[1]

    def transfer(self, r: int) -> Polynomial | None:
        """Return the second stage's link, where it isn't the target's own."""
        if self.transfer_link is None:
            return Polynomial.power_sum(self.transfer_power, r) if self.transfer_power else None
        if self.transfer_power is not None:
            raise InputError(
                "trainer.transfer_link and trainer.transfer_power are both set.\nGive only one."
            )
        link = parse_link("trainer.transfer_link", self.transfer_link)
        if link.variables > r:
            raise InputError(
                f"trainer.transfer_link uses z{link.variables}, and the target has {r} features.\n"
                "Use fewer variables, or raise target.r."
            )
        return link

    def check(self, setup: Setup) -> None:
        super().check(setup)
        if self.transfer(setup.target.rank or 999):
            setup.require_features("trainer.transfer_link")
        if self.pretraining is not None and isinstance(setup.data, File | Task):
            raise InputError(
                "trainer.pretraining needs more samples than n, and a file or task has no others."
                "\nUse trainer.n1, which n counts."
            )
        if setup.network.wide:
            self._check_wide(setup)

    def _check_wide(self, setup: Setup) -> None:
        """The limit is a kernel only while the new weights are a linear map of Gaussian ones."""
        if not setup.activation.square_near_zero:
            raise InputError(
                "network.m1=inf needs a step that is linear in the initial weights, and so an "
                "outer activation that is t^2 near 0.\n"
                "Use activation.sigma1=smooth_abs, or give network.m1 a number."
            )
        reasons = {
            "epsilon": "only a small initial variance makes the step linear in the weights",
            "eta1": "the gradient is of size 1/m1, so no fixed rate has a limit",
            "lambda1": "the gradient is of size 1/m1, so the decay must cancel the initial weights",
        }
        for key, reason in reasons.items():
            if getattr(self, key) != "auto":
                raise InputError(
                    f"network.m1=inf needs trainer.{key}=auto: {reason}.\n"
                    f"Remove trainer.{key}, or give network.m1 a number."
                )
        if self.readout_samples(setup) < 2:
            raise InputError("network.m1=inf needs 2 samples in the second stage.\nRaise n.")

    def readout_samples(self, setup: Setup) -> int:
        return self.split(setup.n, setup.d)[1]

    def cost(self, setup: Setup) -> Cost:
        if self.pretraining is not None:
            n1, n2 = self.split(setup.n, setup.d)
            return replace(self, pretraining=None, n1=n1).cost(replace(setup, n=n1 + n2))
        removal = ridge_cost(setup, setup.n, setup.quadratics) if self.remove_degree2 else Cost()
        width = setup.quadratics if setup.compact else setup.network.widths[0]
        rows = width if setup.network.wide else setup.network.neurons
        passes = self.feature_steps - (not setup.network.wide)  # beyond those counted above
        if setup.compact and setup.data.on_sphere and setup.network.wide:
            steps = Cost(0, setup.n * width**2 / 2)
        else:
            memory = 40 * rows * (width + BLOCK) * bool(passes)
            steps = Cost(memory, 4 * passes * setup.n * width * rows)
        return super().cost(setup) + removal + steps

    def _curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        embedding = networks.frozen_embedding(problem)
        function = self._second_target(problem)
        samples = problem.second_stage(function)
        # Cells with the same n₁ share W, and so one pass of the second stage as well.
        splits = groupby((self.split(n, problem.d) for n in ns), key=lambda split: split[0])
        stages = [(n1, [n2 for _, n2 in group]) for n1, group in splits]
        steps = self.learn_features(problem, embedding, [n1 for n1, _ in stages])
        for (W, tuned), (_, counts) in zip(steps, stages, strict=True):
            if problem.network.wide:
                inner = {"W": W[: embedding.width] / math.sqrt(embedding.width)}
                fits = self.fit_wide_layer(problem, embedding, inner, samples, counts)
                del tuned["eta1"]  # it grows with m₁
            else:
                fits = self.fit_network(problem, embedding, W, samples, counts)
            for fit in fits:
                yield replace(fit, tuned=tuned | fit.tuned, function=function)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        return replace(super().restore(problem, weights), function=self._second_target(problem))

    def initial_weights(
        self, problem: Problem, embedding: "networks.Embedding"
    ) -> tuple[Tensor, float]:
        """Return the w_j ~ N(0, εI) that each pair of neurons shares, and ε.

        At m₁ = ∞ the steps are linear in w_j, so stepping a basis gives every neuron's result.
        """
        auto = self.epsilon == "auto"
        epsilon = small_epsilon(problem, embedding) if auto else float(self.epsilon)
        if problem.network.wide:
            draws = np.eye(embedding.width)
        else:
            shape = problem.network.neurons // 2, embedding.width
            draws = problem.rng("weights").standard_normal(shape)
        return problem.tensor(draws).mul_(math.sqrt(epsilon)), epsilon

    def learn_features(
        self, problem: Problem, embedding: "networks.Embedding", counts: Sequence[int]
    ) -> Iterator[tuple[Tensor, dict[str, Any]]]:
        """Yield W after the first stage, for each n₁, with the hyperparameters that were used."""
        initial, epsilon = self.initial_weights(problem, embedding)
        start = initial.repeat(2, 1)
        samples = problem.first_stage()
        passes = [(samples, counts)]
        if self.remove_degree2:  # the labels then depend on n₁
            passes = [(_without_degree2(samples, n1), [n1]) for n1 in counts]
        for labelled, shared_counts in passes:
            for batch in first_batches(problem, embedding, initial, labelled, shared_counts):
                W, eta1 = self._step(problem, embedding, start, paired(batch.initial / len(start)))
                for _ in range(self.feature_steps - 1):
                    W = W * (start.norm() / W.norm())
                    W, eta1 = self._step(problem, embedding, W, batch.descent(W))
                yield W, {"epsilon": epsilon, "eta1": eta1, "path": batch.path}

    def _step(
        self, problem: Problem, embedding: "networks.Embedding", W: Tensor, descent: Tensor
    ) -> tuple[Tensor, float]:
        """Return W - η₁(∇L + λ₁W) and η₁, where `descent` is -∇L."""
        auto = self.eta1 == "auto"
        if self.lambda1 == "auto":
            # Weight decay of 1/η₁ cancels the old weights, so only the gradient is left.
            u = embedding.then(distinct_rows(descent))
            eta1 = unit_scale(problem, u) if auto else float(self.eta1)
            return eta1 * descent, eta1
        move = descent - float(self.lambda1) * W
        eta1 = _unit_rate(problem, embedding, W, move) if auto else float(self.eta1)
        return W + eta1 * move, eta1

    def _second_target(self, problem: Problem) -> TargetFunction:
        if not problem.has_features:
            return problem.function
        features = problem.function.features
        link = self.transfer(features(problem.unlabelled()[:1].double()).shape[1])
        if link is None:
            return problem.function
        return standardise(features, link, problem.d, problem.data, device=problem.device)


def _unit_rate(
    problem: Problem, embedding: "networks.Embedding", start: Tensor, move: Tensor
) -> float:
    """The η at which start + η·move gives pre-activations of root mean square 1."""
    (c, b), (_, a) = mean_products(problem, embedding.then(start), embedding.then(move))
    if not (c < 1 and a > 0):
        raise TrainingError("no rate gives pre-activations of size 1. Set trainer.eta1.")
    return float((math.sqrt(b * b + a * (1 - c)) - b) / a)


def _without_degree2(samples: SampleStream, n1: int) -> SampleStream:
    """Subtract the labels' ridge fit on the quadratic features, from these same samples."""
    weights = next(regressions(quadratic_features, samples, [n1])).solve()
    return samples.relabel(lambda x, y: y - quadratic_features(x) @ weights)
