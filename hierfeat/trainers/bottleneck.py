"""The multilayer mean-field network of Ren, Zhou and Ge (2023)."""

from dataclasses import dataclass

from hierfeat import networks
from hierfeat.cells.options import Look
from hierfeat.problems import Problem, Setup
from hierfeat.trainers.stages.descent import DescentTrainer


@dataclass(frozen=True, kw_only=True)
class Bottleneck(DescentTrainer):
    """Ren, Zhou and Ge (2023): a wide ReLU layer gives one scalar, which a second layer reads."""

    look = Look("Mean-field bottleneck", "#DDCC77", ">")
    ignores = ("activation",)

    def check(self, setup: Setup) -> None:
        setup.require_layers(3)
        super().check(setup)

    def build(self, problem: Problem) -> "networks.Trainable":
        return networks.BottleneckNetwork(problem)
