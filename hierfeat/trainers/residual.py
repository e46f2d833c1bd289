"""The three-layer residual network of Allen-Zhu and Li (2019)."""

from dataclasses import dataclass

from hierfeat import networks
from hierfeat.cells.options import Look
from hierfeat.problems import Problem, Setup
from hierfeat.trainers.stages.descent import DescentTrainer


@dataclass(frozen=True, kw_only=True)
class Residual(DescentTrainer):
    """Allen-Zhu and Li (2019): a two-layer network, plus a second one that corrects its output."""

    look = Look("Residual", "#882255", "X")
    ignores = ("activation",)

    def check(self, setup: Setup) -> None:
        setup.require_layers(3)
        super().check(setup)

    def build(self, problem: Problem) -> "networks.Trainable":
        return networks.ResidualNetwork(problem)
