"""The spectral start, refined by Gauss-Newton. This is not the paper's algorithm."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hierfeat.eigenfeatures import QuadraticEstimate
from hierfeat.links import Link, link_basis
from hierfeat.quadratics import quadratic_features
from hierfeat.ridge import gram
from hierfeat.settings.setup import BLOCK
from hierfeat.settings.spectral_trainers import RefinedSettings
from hierfeat.trainers.spectral import Spectral

WARM_UP_ITERATIONS = 30
LEAST_DAMPING, MOST_DAMPING = 1e-6, 1e4  # relative to the mean curvature


@dataclass(frozen=True, kw_only=True)
class Refined(RefinedSettings, Spectral):
    """Fits g(A₁, ..., A_r) by least squares, assuming quadratic features and a polynomial link."""

    def learn(
        self, x: Tensor, y: Tensor, start: Tensor, degree: int
    ) -> tuple[QuadraticEstimate, Link]:
        psi = quadratic_features(x).contiguous()
        psi -= psi.mean(0)
        # A few huge labels rule the loss and trap it. Tamer labels have the same features, and a
        # quadratic link has the fewest ways to overfit them.
        warm = gauss_newton(psi, _tamed(y), start, min(degree, 2), WARM_UP_ITERATIONS)
        best = gauss_newton(psi, y, warm.coordinates, degree, self.max_iterations)
        if degree > 2 and not best.exact:  # the warm-up loses what only higher degrees show
            cold = gauss_newton(psi, y, start, degree, self.max_iterations)
            best = min(best, cold, key=lambda point: point.loss)
        return super().learn(x, y, best.coordinates, degree)


def _tamed(y: Tensor) -> Tensor:
    centred = y - y.median()
    tamed = torch.asinh(centred / (2 * centred.abs().median() + 1e-3 * y.std()))
    return tamed / tamed.std()


class _Point:
    """Features z = ψ·coordinates, with the least-squares link for them."""

    def __init__(self, psi: Tensor, y: Tensor, coordinates: Tensor, degree: int) -> None:
        # The link absorbs any mixing of the features, so they may as well be orthonormal.
        self.coordinates = torch.linalg.qr(coordinates.T).Q.T
        self.z = psi @ self.coordinates.T.to(psi)
        self.basis = link_basis(self.z.double(), degree)
        self.basis_gram = gram(self.basis)
        self.basis_gram.diagonal().mul_(1 + 1e-12).add_(1e-12)
        self.link = Link(degree, torch.linalg.solve(self.basis_gram, y @ self.basis))
        self.residual = y - self.basis @ self.link.coefficients
        self.loss = self.residual.square().mean().item()
        self.exact = self.loss < max(10 * torch.finfo(psi.dtype).eps, 1e-10) ** 2

    def normal_equations(self, psi: Tensor) -> tuple[Tensor, Tensor]:
        """JᵀJ and Jᵀ·residual, less what a change of link can do (variable projection)."""
        size = self.coordinates.numel()
        curvature = self.basis.new_zeros(size, size)
        others = torch.cat([self.residual[:, None], self.basis], dim=1).to(psi)
        cross = self.basis.new_zeros(others.shape[1], size)
        slopes = self.link.gradient(self.z).to(psi)
        for rows, slope, other in zip(
            *(t.split(BLOCK) for t in (psi, slopes, others)), strict=True
        ):
            jacobian = (slope[:, :, None] * rows[:, None]).flatten(1)
            curvature += gram(jacobian)
            cross += other.T @ jacobian
        curvature.addmm_(cross[1:].T, torch.linalg.solve(self.basis_gram, cross[1:]), alpha=-1)
        return curvature, cross[0]


def gauss_newton(psi: Tensor, y: Tensor, start: Tensor, degree: int, iterations: int) -> _Point:
    """Levenberg-Marquardt on the features' coordinates, until the loss is rounding or stalls."""
    y = y.double()
    point = _Point(psi, y, start.double(), degree)
    damping, losses = 1.0, [math.inf] * 10
    for _ in range(iterations):
        if point.exact or point.loss > 0.99 * losses[-10]:
            break
        losses.append(point.loss)
        curvature, gradient = point.normal_equations(psi)
        diagonal = curvature.diagonal().clone()
        while damping < MOST_DAMPING:
            curvature.diagonal().copy_(diagonal + damping * diagonal.mean())
            factor, failed = torch.linalg.cholesky_ex(curvature)
            if not failed:
                step = torch.cholesky_solve(gradient[:, None], factor).view_as(point.coordinates)
                trial = _Point(psi, y, point.coordinates + step, degree)
                if trial.loss < point.loss:
                    point, damping = trial, max(damping / 3, LEAST_DAMPING)
                    break
            damping *= 4
        else:
            break
    return point
