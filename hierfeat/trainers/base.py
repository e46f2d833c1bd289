"""The interface that every trainer meets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from hierfeat.cells.host.generators import IMPORT_SEED, seeded
from hierfeat.cells.options import Look, Option
from hierfeat.errors import InputError
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.problems import Cost, Fit, Problem, Setup
from hierfeat.problems.setup import Trial


@dataclass(frozen=True, kw_only=True)
class Trainer(Option):
    """Subclass this with `fit` to add a trainer. Everything else is optional."""

    prefix = "trainer."
    # Groups that it doesn't use. Its cells leave them out, so sweeping them repeats no work.
    ignores: ClassVar[tuple[str, ...]] = ()
    metrics: ClassVar[tuple[str, ...]] = ()  # the names of those that it reports, if known
    look: ClassVar[Look | None] = None  # its name and colour in figures
    validates: ClassVar[bool] = False  # whether it holds out samples, and gives `validation_mse`
    # Whether it takes inputs of `problem.width` numbers, and labels that are several numbers.
    fits_any_shape: ClassVar[bool] = False

    def samples(self, n: int, d: int) -> int:
        """Return how many samples it sees when asked for n."""
        return n

    def check(self, setup: Setup) -> None:
        """Raise InputError if it can't run on this cell. Planning calls this."""

    def unused_groups(self) -> tuple[str, ...]:
        """Return `ignores`, or more where its keys make them needless."""
        return self.ignores

    def reports(self) -> tuple[str, ...]:
        """Return `metrics`, or others where its keys change them."""
        return self.metrics

    def named_code(self) -> dict[str, str]:
        """Map each key that names code to its MODULE.NAME. That code is part of the cell's ID."""
        return {}

    def load_libraries(self) -> None:
        """Load those that are slow to load. Compute nothing, as the process may fork afterwards."""

    def import_code(self, problem: Problem) -> None:
        """Import `named_code` before a cell seeds anything, as a module may seed or draw then.

        A worker calls this before it starts the cell's clock.
        """
        _ = torch.Tensor  # only a library that has been imported is seeded
        self.load_libraries()
        if names := self.named_code().values():
            with seeded(IMPORT_SEED):
                for name in names:
                    problem.imported(name)

    def try_out(self, problem: Problem) -> Trial | None:
        """Run a user's network or optimizer briefly, and raise InputError for a mistake in it.

        Planning calls this once for each d, after `check`. The result is `cost`'s `setup.trial`.
        """
        return None

    def cost(self, setup: Setup) -> Cost:
        """Estimate the cell's peak memory and operations. The default says that they're unknown."""
        return Cost()

    def stack_size(self, setup: Setup) -> int:
        """Return how many such cells a core trains best together, or 0 if it has no stacks."""
        return 0

    def revision(self, setup: Setup) -> int:
        """Return how many corrections have changed this cell's result. It is part of the cell's ID.

        Raise it for just those cells whose results a correction changes. They are then run again,
        and all others keep their stored results.
        """
        return 0

    def fit(self, problem: Problem, n: int) -> Fit:
        """Learn from the first n of the problem's training samples."""
        raise NotImplementedError

    def fit_curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        """Yield the fit for each increasing n. Override it where they can share work."""
        for n in ns:
            self.check(problem.setup(n))
            yield self.fit(problem, n)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Fit:
        """Rebuild the model from a fit's `weights`, for `hierfeat.load`."""
        raise InputError(f"{type(self).__name__} has no `restore` method.\nUse `.weights`.")


class CurveTrainer(Trainer):
    """A trainer whose `_curve` fits several n in one pass over the samples."""

    def fit(self, problem: Problem, n: int) -> Fit:
        self.check(problem.setup(n))
        return next(self._curve(problem, [n]))

    def fit_curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        if type(self).fit is not CurveTrainer.fit:  # a subclass's own `fit` must not be passed over
            return super().fit_curve(problem, ns)
        for n in ns:
            self.check(problem.setup(n))
        return self._curve(problem, ns)

    def _curve(self, problem: Problem, ns: Sequence[int]) -> Iterator[Fit]:
        raise NotImplementedError
