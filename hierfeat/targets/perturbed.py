"""The target of Allen-Zhu and Li (2019)."""

from dataclasses import dataclass

from hierfeat.cells.options import FORMULA, NUMBER, setting
from hierfeat.errors import InputError
from hierfeat.numerics.polynomials import Polynomial
from hierfeat.targets.links import parse_link
from hierfeat.targets.quadratic import QuadraticTarget


@dataclass(frozen=True, kw_only=True)
class Perturbed(QuadraticTarget):
    """A quadratic feature plus a small function of it: z1 + alpha * link(z1)."""

    link: str = setting("z1**3", FORMULA, "A polynomial in z1")
    alpha: float = setting(0.1, NUMBER, "Its weight")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.polynomial.variables != 1:
            raise InputError(
                f"target.link={self.link} doesn't leave z1 + alpha*link a function of z1 alone.\n"
                "Write it as in target.link=z1**3."
            )

    @property
    def rank(self) -> int:
        return 1

    @property
    def polynomial(self) -> Polynomial:
        return Polynomial.variable(0) + self.alpha * parse_link("target.link", self.link)
