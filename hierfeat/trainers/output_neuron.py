"""The network of Safran and Lee (2022)."""

from dataclasses import dataclass

from hierfeat import networks
from hierfeat.cells.options import Look
from hierfeat.problems import Problem, Setup
from hierfeat.trainers.stages.descent import DescentTrainer


@dataclass(frozen=True, kw_only=True)
class OutputNeuron(DescentTrainer):
    """Safran and Lee (2022): a frozen random layer, under a neuron with its own activation."""

    look = Look("Output neuron", "#88CCEE", "<")
    ignores = ("activation",)

    def check(self, setup: Setup) -> None:
        setup.require_layers(2)
        super().check(setup)

    def build(self, problem: Problem) -> "networks.Trainable":
        return networks.OutputNeuronNetwork(problem)
