"""The base of the trainers that choose a ridge by cross-validation.

The generalised form also serves off the sphere where leave-one-out gains little or nothing: for
kernels on the hypercube, for `giant_step` on Gaussian inputs and the hypercube, for `refined` and
`learned_link`, and for fits before the last layer.
"""

from hierfeat.data import Data
from hierfeat.problems import Setup
from hierfeat.trainers.base import Trainer


class CrossValidatedTrainer(Trainer):
    def cross_validates(self, setup: Setup) -> bool:
        """Whether it does so in this cell, where the ridge isn't set or chosen in another way."""
        return True

    def leaves_one_out(self, data: Data) -> bool:
        """Whether these inputs need the exact form, as their leverages differ widely."""
        return not data.on_sphere

    def validates_exactly(self, setup: Setup) -> bool:
        """Whether this cell's ridge is chosen by exact leave-one-out."""
        return self.cross_validates(setup) and self.leaves_one_out(setup.data)

    def revision(self, setup: Setup) -> int:
        """Revision 0 used the generalised form on all inputs."""
        return int(self.validates_exactly(setup))
