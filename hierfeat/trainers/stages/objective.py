"""The loss that a descent lowers, and the predictions that a network's scores then stand for."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hierfeat.cells.options import DOTTED, one_of, setting
from hierfeat.data import File
from hierfeat.data.coding import Coding
from hierfeat.errors import InputError
from hierfeat.networks.modules import fitted, predict
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.streams import Map
from hierfeat.problems import Problem, Setup
from hierfeat.trainers.base import Trainer

LOSSES = ("auto", "mse", "cross_entropy")


@dataclass(frozen=True)
class Objective:
    coding: Coding
    function: Callable[[Tensor, Tensor], Any] | None  # None is the squared error of the codes
    squares_one_score: bool = False  # the function is only for a network with several scores

    @property
    def can_weigh(self) -> bool:
        """Whether `loss` takes shares. A user's function gives only the batch's loss."""
        return self.function in (None, torch.nn.functional.cross_entropy)

    def loss(self, network: Map, x: Tensor, y: Tensor, shares: Tensor | None = None) -> Tensor:
        """`y` holds the coded labels. With `shares`, the mean over them is weighted."""
        scores = predict(network, x, self.coding)
        if shares is not None:
            return (self._each_loss(scores, y) * shares).sum()
        if self.function is None or self._is_squared(scores):
            return torch.nn.functional.mse_loss(fitted(scores, self.coding), y)
        if self.coding.classes:
            loss = self.function(_for_each_class(scores), self.coding.decode(y))
        else:
            loss = self.function(*(a.reshape(len(y), *self.coding.shape) for a in (scores, y)))
        if not (torch.is_tensor(loss) and loss.numel() == 1):
            what = f"shape {tuple(loss.shape)}" if torch.is_tensor(loss) else type(loss).__name__
            raise InputError(
                f"trainer.loss returns {what}.\nReturn a tensor with one number, such as the mean."
            )
        return loss.reshape(())

    def _each_loss(self, scores: Tensor, y: Tensor) -> Tensor:
        if self._is_squared(scores):
            return (fitted(scores, self.coding) - y).square().reshape(len(y), -1).mean(1)
        classes = _for_each_class(scores), self.coding.decode(y)
        return torch.nn.functional.cross_entropy(*classes, reduction="none")

    def predict(self, network: Map, x: Tensor) -> Tensor:
        """Return the coded labels that the network expects."""
        scores = predict(network, x, self.coding)
        if self._is_squared(scores) or not self.coding.classes:
            return fitted(scores, self.coding)
        return self.coding.expected(_for_each_class(scores).softmax(1))

    def is_squared(self, network: "torch.nn.Module", x: Tensor) -> bool:
        """Whether this network's loss is the squared error. `x` is for a try."""
        if self.function is None or not self.squares_one_score:
            return self.function is None
        with torch.no_grad():
            return self._is_squared(predict(network, x, self.coding))

    def _is_squared(self, scores: Tensor) -> bool:
        return self.function is None or (self.squares_one_score and scores.dim() == 1)


def _for_each_class(scores: Tensor) -> Tensor:
    """One score for two classes is the log of the second's odds."""
    return scores if scores.dim() == 2 else torch.stack([torch.zeros_like(scores), scores], dim=1)


@dataclass(frozen=True, kw_only=True)
class LossTrainer(Trainer):
    loss: str = setting(
        "auto",
        one_of(*LOSSES) | DOTTED,
        "auto is cross_entropy for classes. Or a function of predictions and labels.",
        formerly="auto",
    )

    def named_code(self) -> dict[str, str]:
        return super().named_code() | ({} if self.loss in LOSSES else {"trainer.loss": self.loss})

    def check_loss(self, setup: Setup) -> None:
        if self.loss == "cross_entropy" and not setup.coding.classes:
            raise InputError(
                f"trainer.loss=cross_entropy needs classes, and the labels are {setup.coding}.\n"
                "Remove it, or give labels that are integers from 0."
            )

    def objective(self, problem: Problem) -> Objective:
        coding = problem.coding
        if self.loss not in LOSSES:
            found = problem.imported(self.loss)
            function: Any = found() if inspect.isclass(found) else found
            if isinstance(function, torch.nn.Module):  # it may hold the classes' weights
                function.to(problem.device, getattr(torch, problem.dtype))
            return Objective(coding, function)
        if self.loss == "mse" or not coding.classes:
            return Objective(coding, None)
        # A file's two classes are one standardised number, which one score is fitted to.
        as_number = self.loss == "auto" and isinstance(problem.data, File)
        return Objective(coding, torch.nn.functional.cross_entropy, as_number)
