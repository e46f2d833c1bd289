"""Test error, and how much of the target's features a network has learned."""

import math
from collections.abc import Callable

import torch
from scipy import linalg
from torch import Tensor

from hierfeat.quadratics import QuadraticMap, to_coordinates
from hierfeat.ridge import gram, scipy_threads
from hierfeat.streams import in_blocks
from hierfeat.targets.features import QuadraticFeatures

Map = Callable[[Tensor], Tensor]

FEATURE_SAMPLES = 8192  # the R² of r regressors is too high by at most r/8192


def prediction_errors(model: Map, x: Tensor, y: Tensor) -> dict[str, float]:
    prediction = in_blocks(model, x)
    # A column would broadcast against y, and give a wrong error without complaint.
    if prediction.shape not in (y.shape, (*y.shape, 1)):
        raise ValueError(f"the model returned shape {tuple(prediction.shape)} for {len(y)} inputs")
    errors = prediction.flatten().double() - y.double()
    squares = errors.square()
    return {
        "test_mse": squares.mean().item(),
        "test_mse_se": squares.std().item() / math.sqrt(len(y)),
        "test_mae": errors.abs().mean().item(),
    }


def feature_recovery(hidden: Map, features: Map, x: Tensor, on_sphere: bool) -> dict[str, float]:
    """Compare the pre-activations u = hidden(x) with the true features p = features(x)."""
    if on_sphere and isinstance(hidden, QuadraticMap) and isinstance(features, QuadraticFeatures):
        # Orthonormal coordinates serve as well as infinitely many centred samples.
        u = hidden.matrix[:, :-1].T
        p = to_coordinates(features.matrices.to(u.device))[:, :-1].T
    else:
        x = x[:FEATURE_SAMPLES]
        u, p = in_blocks(hidden, x), in_blocks(features, x.double())
        u, p = u - u.mean(0), p - p.mean(0)
    # With a largest entry of 1, squares neither overflow nor sum to less than 1, unless u = 0.
    u = u / u.abs().max().clamp(min=torch.finfo(u.dtype).tiny)
    components = _principal_components(u, p.shape[1])
    overlap = (components.T @ p).square().sum(0) / p.square().sum(0)
    explained = (torch.linalg.qr(p).Q.T.to(u) @ u).square().sum()
    return {
        "subspace_overlap": overlap.mean().item(),
        "feature_energy": (explained / u.square().sum().clamp(min=1)).item(),
    }


def _principal_components(u: Tensor, r: int) -> Tensor:
    """The top r left singular vectors, less those that are only rounding error."""
    tall = len(u) > u.shape[1]
    products = gram(u if tall else u.T).double().cpu().numpy()
    size = len(products)
    # Not torch's eigh, which finds every vector and can fail to converge where u has low rank.
    with scipy_threads(size):
        values, vectors = linalg.eigh(products, subset_by_index=[max(size - r, 0), size - 1])
    above_rounding = values > 100 * torch.finfo(u.dtype).eps * values[-1]
    kept = torch.as_tensor(vectors[:, above_rounding], device=u.device)
    return torch.linalg.qr((u @ kept.to(u)).double()).Q if tall else kept
