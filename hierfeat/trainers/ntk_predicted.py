"""The kernel baseline at sizes that can't be run."""

from dataclasses import dataclass

from hierfeat.cells.options import Look
from hierfeat.numerics.kernels.functions import Kernel, KernelKeys
from hierfeat.numerics.kernels.theory import KernelSpectrum
from hierfeat.problems import Problem
from hierfeat.trainers.stages.kernel_ridge import PredictedTrainer


@dataclass(frozen=True, kw_only=True)
class NtkPredicted(KernelKeys, PredictedTrainer):
    """The test error of `ntk`, predicted from the kernel's spectrum with no training."""

    look = Look("NTK", "#009E73", "+", predicted=True)
    ignores = ("network", "activation")

    def spectrum(self, problem: Problem) -> KernelSpectrum:
        return KernelSpectrum.of(Kernel(self, on_sphere=True), problem.d)
