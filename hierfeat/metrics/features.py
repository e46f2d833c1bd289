"""How much of the target's features a network has learned."""

from hierfeat.cells.options import Metric
from hierfeat.metrics.base import Measurement
from hierfeat.numerics.deferred import Tensor, linalg, torch
from hierfeat.numerics.devices import scipy_threads
from hierfeat.numerics.gram import gram
from hierfeat.numerics.quadratics import QuadraticMap, to_coordinates
from hierfeat.numerics.streams import Map, in_blocks
from hierfeat.problems import Fit, Problem
from hierfeat.targets.features import LinearFeatures, QuadraticFeatures

FEATURE_SAMPLES = 8192  # the R² of r regressors is too high by at most r/8192


class FeatureRecovery(Measurement):
    needs = "hidden"
    metrics = (
        Metric(
            "subspace_overlap",
            "The share of the true features that the last hidden layer's top r components explain",
            "subspace overlap",
            rising=True,
        ),
        Metric(
            "feature_energy",
            "The share of that layer's variance that the true features explain",
            "feature energy",
            rising=True,
        ),
    )

    def applies(self, problem: Problem) -> bool:
        return problem.has_features

    def measure(self, problem: Problem, fit: Fit, x: Tensor, y: Tensor) -> dict[str, float]:
        assert fit.hidden is not None
        hidden, features = fit.hidden, problem.function.features
        if isinstance(hidden, LinearFeatures) and isinstance(features, LinearFeatures):
            # These 2d inputs have exactly the mean and the covariance, which is all that counts.
            root = torch.as_tensor(problem.data.covariance_root(problem.d), device=x.device)
            x = torch.stack([root, -root], dim=1).flatten(0, 1)
        return feature_recovery(hidden, features, x, problem.data.on_sphere)


def feature_recovery(hidden: Map, features: Map, x: Tensor, on_sphere: bool) -> dict[str, float]:
    """Compare the pre-activations u = hidden(x) with the true features p = features(x)."""
    if on_sphere and isinstance(hidden, QuadraticMap) and isinstance(features, QuadraticFeatures):
        # Orthonormal coordinates serve as well as infinitely many centred samples.
        u = hidden.matrix[:, :-1].T
        p = to_coordinates(features.matrices.to(u.device))[:, :-1].T
    else:
        x = x[:FEATURE_SAMPLES]
        u, p = in_blocks(hidden, x.clone()), in_blocks(features, x.double())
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
    values, vectors = _top_eigenpairs(gram(u if tall else u.T).double(), r)
    kept = vectors[:, values > 100 * torch.finfo(u.dtype).eps * values[-1]]
    return torch.linalg.qr((u @ kept.to(u)).double()).Q if tall else kept


def _top_eigenpairs(matrix: Tensor, r: int) -> tuple[Tensor, Tensor]:
    if matrix.is_cuda:
        values, vectors = torch.linalg.eigh(matrix)
        return values[-r:], vectors[:, -r:]
    # A CPU's torch.linalg.eigh finds every vector, and can fail to converge at a low rank.
    size = len(matrix)
    with scipy_threads(size):
        found = linalg.eigh(matrix.numpy(), subset_by_index=[max(size - r, 0), size - 1])
    return torch.from_numpy(found[0]), torch.from_numpy(found[1])
