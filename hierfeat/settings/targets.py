"""Settings of the targets f(x) = g(p(x))."""

from dataclasses import dataclass

from hierfeat.errors import InputError
from hierfeat.expressions import parse_link
from hierfeat.feature_matrices import check_features
from hierfeat.polynomials import MAX_DEGREE, Polynomial
from hierfeat.settings.data import Data
from hierfeat.settings.fields import (
    AUTO,
    FORMULA,
    NUMBER,
    POSITIVE,
    TEXT,
    Settings,
    setting,
    whole,
)


@dataclass(frozen=True, kw_only=True)
class TargetSettings(Settings):
    prefix = "target."

    @property
    def rank(self) -> int | None:
        """The number of features, where it is known without building them."""
        return None

    @property
    def polynomial(self) -> Polynomial | None:
        """The link, where it is a polynomial."""
        return None

    @property
    def files(self) -> list[str]:
        """The user's files that it reads. Their content is part of a cell's identity."""
        return []

    def check(self, d: int, data: Data) -> None:
        """Raise InputError if the target doesn't exist for these inputs."""


@dataclass(frozen=True, kw_only=True)
class _Linked(TargetSettings):
    """A link that the user types, of r features. `auto` is as many as the link names."""

    link: str = setting("z1**2+z2*z3", FORMULA)
    r: int | str = setting("auto", whole() | AUTO)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (used := self.polynomial.variables) > self.rank:
            raise InputError(
                f"target.link uses z{used}, and target.r is {self.r}.\nUse target.r={used}."
            )

    @property
    def rank(self) -> int:
        return self.polynomial.variables if self.r == "auto" else int(self.r)

    @property
    def polynomial(self) -> Polynomial:
        return parse_link("target.link", self.link)


@dataclass(frozen=True, kw_only=True)
class QuadraticSettings(TargetSettings):
    features: str = setting("blocks", TEXT)  # blocks, random, rank_one or a .npy file

    @property
    def files(self) -> list[str]:
        return [self.features] if self.features.endswith(".npy") else []

    def check(self, d: int, data: Data) -> None:
        assert self.rank is not None
        check_features(self.features, d, self.rank)


@dataclass(frozen=True, kw_only=True)
class PowerSumSettings(QuadraticSettings):
    power: int = setting(4, whole(1, MAX_DEGREE))
    r: int = setting(3, whole(1, 999))

    @property
    def rank(self) -> int:
        return self.r

    @property
    def polynomial(self) -> Polynomial:
        return Polynomial.power_sum(self.power, self.r)


@dataclass(frozen=True, kw_only=True)
class PolynomialSettings(_Linked, QuadraticSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class PerturbedSettings(QuadraticSettings):
    link: str = setting("z1**3", FORMULA)
    alpha: float = setting(0.1, NUMBER)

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


@dataclass(frozen=True, kw_only=True)
class IndexSettings(_Linked):
    link: str = setting("z1**2+z2**2+z1**3*z2/2", FORMULA)

    def check(self, d: int, data: Data) -> None:
        # d linear features satisfy |z|² = d on the sphere, where a link could be constant.
        if self.rank >= d:
            raise InputError(
                f"target.r={self.rank} directions need d above {self.rank}, and d is {d}.\n"
                "Raise d, or use fewer features."
            )


@dataclass(frozen=True, kw_only=True)
class CubicSettings(IndexSettings):
    link: str = setting("z1+z1**2/4", FORMULA)


@dataclass(frozen=True, kw_only=True)
class RadialSettings(TargetSettings):
    radius: float = setting(1.0, POSITIVE)  # in units of the typical |x|

    @property
    def rank(self) -> int:
        return 1

    def check(self, d: int, data: Data) -> None:
        if data.on_sphere:
            raise InputError(
                "this target depends on |x| alone, so it is constant on data=sphere.\n"
                "Use data=gaussian."
            )
