"""The paper's target."""

from dataclasses import dataclass

from hierfeat.cells.options import setting, whole
from hierfeat.numerics.polynomials import MAX_DEGREE, Polynomial
from hierfeat.targets.quadratic import QuadraticTarget


@dataclass(frozen=True, kw_only=True)
class PowerSum(QuadraticTarget):
    """The sum of p_i^power over r quadratic features."""

    power: int = setting(4, whole(1, MAX_DEGREE), "The paper's p")
    r: int = setting(3, whole(1, 999), "The number of features")

    @property
    def rank(self) -> int:
        return self.r

    @property
    def polynomial(self) -> Polynomial:
        return Polynomial.power_sum(self.power, self.r)
