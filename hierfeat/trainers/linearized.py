"""A network's first-order expansion in its weights, less its output at the start."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from hierfeat.cells.options import NON_NEGATIVE, Look, setting
from hierfeat.data import Data
from hierfeat.errors import InputError
from hierfeat.networks import modules
from hierfeat.networks.jacobian import Jacobian
from hierfeat.networks.tangent import Tangent
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.kernels.regression import fit_kernel
from hierfeat.numerics.streams import BLOCK, in_blocks
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.problems.setup import Trial
from hierfeat.trainers.stages.kernel_ridge import KernelTrainer
from hierfeat.trainers.stages.own_model import UNSEEDED, OwnModelTrainer, blaming

GRADIENT_SHARE = 0.5  # of memory_gb, under a user's model. The solver has the rest.
MOST_ROWS = 512


@dataclass(frozen=True, kw_only=True)
class Linearized(OwnModelTrainer, KernelTrainer):
    """Kernel ridge regression with one finite network's empirical NTK."""

    look = Look("Linearized network", "#999933", "<")
    bias_std: float = setting(0.0, NON_NEGATIVE, "The scale of the network's biases")

    def check(self, setup: Setup) -> None:
        super().check(setup)
        setup.require_finite_widths()
        if self.model and self.bias_std:
            raise InputError(
                "trainer.bias_std is for our own network.\nRemove it or trainer.model."
            )

    def leaves_one_out(self, data: Data) -> bool:
        """A user's network need not treat all inputs of one length alike."""
        return bool(self.model) or super().leaves_one_out(data)

    def try_out(self, problem: Problem) -> Trial | None:
        if not self.model:
            return None
        with blaming(f"trainer.model={self.model}"):
            module, trial = modules.try_out(self.own_module, problem)
            if not trial.repeats:
                raise InputError(UNSEEDED)
        with blaming(f"torch.func's gradient of trainer.model={self.model}"):
            Jacobian(module, MOST_ROWS).matrix(modules.trial_inputs(problem)[:2])
        return trial

    def cost(self, setup: Setup) -> Cost:
        if trial := setup.trial:
            held = (setup.n + 4 * MOST_ROWS) * (trial.parameters + 4 * trial.units) * setup.itemsize
            flops = 40 * (2 * setup.n + setup.n_test) * (trial.parameters + 4 * trial.units)
            solver = self._solver().solver_cost(replace(setup, n_test=0), 2 * trial.parameters)
            return Cost(min(held, GRADIENT_SHARE * self.memory_gb * 1e9), flops) + solver
        units = sum(setup.network.widths)
        arrays = 5 * (setup.n + BLOCK) * units + 3 * setup.weights
        passes = Cost(arrays * setup.itemsize, 4 * (setup.n + setup.n_test) * setup.weights)
        return passes + self.solver_cost(setup, 4 * units)

    def fit(self, problem: Problem, n: int) -> Fit:
        if self.model:
            return self._fit_own(problem, n)
        tangent = Tangent(problem, self.bias_std)
        inputs, y = problem.training().take(n)
        points = in_blocks(tangent.factors, inputs)
        alpha, tuned = fit_kernel(
            self, tangent.kernel, points, y, self.leaves_one_out(problem.data)
        )
        changes = [(slope.T * alpha.to(h)) @ h for slope, h in tangent.layers(points)]
        weights = {f"change{layer}": change for layer, change in enumerate(changes)}
        return Fit(partial(tangent.predict, changes), tuned=tuned, weights=weights)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        if self.model:
            return Fit(partial(self._jacobian(problem)[0].predict, dict(weights)))
        return Fit(partial(Tangent(problem, self.bias_std).predict, list(weights.values())))

    def _solver(self) -> "Linearized":
        return replace(self, memory_gb=(1 - GRADIENT_SHARE) * self.memory_gb)

    def _jacobian(self, problem: Problem) -> tuple[Jacobian, float]:
        """Also return how many inputs' gradients the budget holds, beside those being worked on."""
        self.import_code(problem)
        module = modules.start(self.own_module, problem)
        weights = modules.trained_parameters(module).values()
        size = sum(w.numel() * w.element_size() for w in weights)
        size += 4 * modules.units(module, problem) * next(iter(weights)).element_size()
        room = GRADIENT_SHARE * self.memory_gb * 1e9 / size
        # Each thread holds two blocks, and the one that is taking gradients two more.
        rows = max(1, min(MOST_ROWS, int(room / (2 * torch.get_num_threads() + 2))))
        return Jacobian(module, rows), room - 3 * rows

    def _fit_own(self, problem: Problem, n: int) -> Fit:
        jacobian, room = self._jacobian(problem)
        x, y = problem.training().take(n)
        if n <= room:
            alpha, tuned = fit_kernel(self._solver(), _products, jacobian.matrix(x), y, True)
        else:
            alpha, tuned = fit_kernel(self._solver(), jacobian.kernel, x, y, True)
        changes = jacobian.changes(x, alpha)
        return Fit(partial(jacobian.predict, changes), tuned=tuned, weights=changes)


def _products(a: Tensor, b: Tensor) -> Tensor:
    return a @ b.T
