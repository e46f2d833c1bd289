"""A network's first-order expansion in its weights, less its output at the start."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from hierfeat import networks
from hierfeat.cells.host.generators import seeded
from hierfeat.cells.options import NON_NEGATIVE, Look, setting
from hierfeat.data import Data
from hierfeat.errors import InputError
from hierfeat.networks import modules
from hierfeat.networks.jacobian import Jacobian, products
from hierfeat.networks.settling import load_buffers, settle
from hierfeat.networks.tangent import Tangent
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.devices import free_memory
from hierfeat.numerics.kernels.primal import Design, fit_primal
from hierfeat.numerics.kernels.regression import fit_kernel
from hierfeat.numerics.streams import BLOCK, in_blocks
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.problems.setup import Trial
from hierfeat.trainers.stages.kernel_ridge import KernelTrainer
from hierfeat.trainers.stages.own_model import UNSEEDED, OwnModelTrainer, blaming

GRADIENT_SHARE = 0.5  # of memory_gb, under a user's model. The solver has the rest.
CARD_SHARE = 0.2  # of a GPU's free memory, if that is more. Four workers may share a card.
MOST_ROWS, LEAST_ROWS = 512, 16  # in a block of gradients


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
            _, trial = modules.try_out(self.own_module, problem)
            if not trial.repeats:
                raise InputError(UNSEEDED)
            module, x = modules.start(self.own_module, problem), modules.trial_inputs(problem)
            with seeded(0):
                settles = bool(settle(module, x))
                jacobian = _jacobian_of(module, problem, 1)
                if problem.coding.outputs > 1:  # their predictions take a second derivative
                    networks.predict_change(jacobian, jacobian.weights, x[:1])
                return replace(trial, settles=settles, misleads=jacobian.misleads)

    def revision(self, setup: Setup) -> int:
        """A module was once cast to real, left unsettled, and given to `torch.func` unchecked.

        And in float32 its ridge could not go below the rounding of its gradients' products.
        """
        trial = setup.trial or Trial()
        misread = trial.complex or trial.settles or trial.misleads
        rounded = bool(self.model) and self.ridge == "auto" and setup.itemsize == 4
        return super().revision(setup) + misread + rounded

    def cost(self, setup: Setup) -> Cost:
        if trial := setup.trial:
            setup = replace(setup, n=setup.n * setup.coding.outputs)  # each output is a sample
            held = (setup.n + 4 * MOST_ROWS) * (trial.parameters + 4 * trial.units) * setup.itemsize
            flops = 40 * (2 * setup.n + setup.n_test) * (trial.parameters + 4 * trial.units)
            solver = self._solver()._solving_cost(
                replace(setup, n_test=0), trial.parameters, 2 * trial.parameters
            )
            return Cost(min(held, GRADIENT_SHARE * self.memory_gb * 1e9), flops) + solver
        widths = setup.network.widths
        arrays = 5 * (setup.n + BLOCK) * sum(widths) + 3 * setup.weights * setup.coding.outputs
        passes = Cost(arrays * setup.itemsize, 4 * (setup.n + setup.n_test) * setup.weights)
        if setup.coding.outputs > 1:  # they share one kernel
            return passes + self.solver_cost(setup, 4 * sum(widths))
        columns = setup.weights + sum(widths) + 1  # with the biases
        return passes + self._solving_cost(setup, int(columns), 4 * sum(widths))

    def _solving_cost(self, setup: Setup, columns: int, per_entry: float) -> Cost:
        if not self._is_primal(setup.n, columns):
            return self.solver_cost(setup, per_entry)
        memory = 40 * columns * (columns + MOST_ROWS) + 16 * setup.n * setup.d
        return Cost(memory, 6 * setup.n * columns**2 + 9 * columns**3)

    def _is_primal(self, n: int, columns: int) -> bool:
        """Whether to solve for the weights' changes, and not for a coefficient of each sample."""
        return columns < n and self.solves_directly(columns)

    def fit(self, problem: Problem, n: int) -> Fit:
        if self.model:
            return self._fit_own(problem, n)
        tangent, exact = Tangent(problem, self.bias_std), self.leaves_one_out(problem.data)
        inputs, y = problem.training().take(n)
        points = in_blocks(tangent.factors, inputs)
        if y.dim() == 1 and self._is_primal(n, sum(W.numel() for W in tangent.weights)):
            change, tuned = fit_primal(self, Design(tangent.gradients, points, y, MOST_ROWS), exact)
            changes = tangent.by_layer(change)
        else:
            alpha, tuned = fit_kernel(self, tangent.kernel, points, y, exact)
            changes = tangent.changes(points, alpha)
        weights = {f"change{layer}": change for layer, change in enumerate(changes)}
        return Fit(partial(tangent.predict, changes), tuned=tuned, weights=weights)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        if not self.model:
            return Fit(partial(Tangent(problem, self.bias_std).predict, list(weights.values())))
        module = self._start(problem)
        load_buffers(module, dict(weights))
        return Fit(partial(networks.predict_change, self._jacobian(module, problem, 0)[0], weights))

    def _solver(self) -> "Linearized":
        return replace(self, memory_gb=(1 - GRADIENT_SHARE) * self.memory_gb)

    def _start(self, problem: Problem) -> "torch.nn.Module":
        self.import_code(problem)
        return modules.start(self.own_module, problem)

    def _jacobian(
        self, module: "torch.nn.Module", problem: Problem, n: int
    ) -> tuple[Jacobian, int]:
        """Also return the rows to work on beside n inputs' gradients, or 0 if those don't fit."""
        size = sum(w.nbytes for w in modules.trained_parameters(module).values())
        working = size + 4 * modules.units(module, problem) * problem.setup(n).itemsize
        budget = GRADIENT_SHARE * self.memory_gb * 1e9
        threads, most = torch.get_num_threads(), MOST_ROWS
        if problem.device != "cpu":
            budget = max(budget, CARD_SHARE * free_memory(problem.device))
            threads, most = 1, BLOCK
        # Each thread holds two blocks, and the one that is taking gradients two more.
        rows = max(1, min(most, int(budget / working / (2 * threads + 2))))
        beside = min(rows, int((budget - n * size) / working / 4))
        return _jacobian_of(module, problem, rows), beside if beside >= min(rows, LEAST_ROWS) else 0

    def _fit_own(self, problem: Problem, n: int) -> Fit:
        module, (x, y) = self._start(problem), problem.training().take(n)
        with seeded(problem.global_seed("settling")):
            buffers = settle(module, x)
        (jacobian, beside), solver = self._jacobian(module, problem, y.numel()), self._solver()
        x, y = networks.rows_for(jacobian.module, x), y.flatten()
        if beside:
            design = Design(lambda z: z, jacobian.matrix(x, beside), y, beside)
        else:
            design = Design(jacobian.matrix, x, y, jacobian.rows)
        # Products square the gradients' condition number, so a direct solve takes them in float64.
        # The least ridge that float32 allows can leave a GRU with an error of 0.25, for 1e-5.
        if solver._is_primal(len(y), sum(jacobian.sizes)):
            precise = replace(design, features=lambda points: design.features(points).double())
            change, tuned = fit_primal(solver, precise, True)
        else:
            dtype = torch.float64 if solver.solves_directly(len(y)) else y.dtype
            kernel = partial(products if beside else jacobian.kernel, dtype=dtype)
            alpha, tuned = fit_kernel(solver, kernel, design.points, y, True, dtype)
            change = replace(design, y=alpha).total(lambda z, alpha: alpha @ z.double())
        changes = jacobian.by_weight(change)
        model = partial(networks.predict_change, jacobian, changes)
        return Fit(model, tuned=tuned, weights=changes | buffers)


def _jacobian_of(module: "torch.nn.Module", problem: Problem, rows: int) -> Jacobian:
    scalar = networks.one_output(module, problem)
    return Jacobian(scalar, rows, networks.rows_for(scalar, modules.trial_inputs(problem))[:2])
