"""Train every layer of a fully connected network, or of the user's own."""

from dataclasses import dataclass

from hierfeat import networks
from hierfeat.cells.options import Look, one_of, setting
from hierfeat.errors import InputError
from hierfeat.numerics.deferred import torch
from hierfeat.problems import Problem, Setup
from hierfeat.trainers.stages.descent import DescentTrainer
from hierfeat.trainers.stages.own_model import OwnModelTrainer


@dataclass(frozen=True, kw_only=True)
class EndToEnd(OwnModelTrainer, DescentTrainer):
    """Every layer trained, with early stopping."""

    look = Look("End to end", "#CC79A7", "D")
    fits_any_shape = True
    scaling: str = setting("standard", one_of("standard", "mup"), "How rates follow the width")

    def check(self, setup: Setup) -> None:
        super().check(setup)
        if self.model and self.scaling != "standard":
            raise InputError("trainer.scaling is for our own network.\nRemove it or trainer.model.")

    def build(self, problem: Problem) -> "torch.nn.Module":
        if self.model:
            return self.own_module(problem)
        return networks.Perceptron(problem, self.scaling == "mup")
