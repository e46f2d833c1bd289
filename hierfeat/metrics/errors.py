"""The errors of a model's predictions."""

import math

from hierfeat.cells.options import Metric
from hierfeat.errors import TrainingError
from hierfeat.metrics.base import Measurement
from hierfeat.numerics.deferred import Tensor
from hierfeat.numerics.streams import Map, in_blocks
from hierfeat.problems import Fit, Problem


class PredictionErrors(Measurement):
    metrics = (
        Metric("test_mse", "The mean squared error. The target has variance 1.", "test MSE"),
        Metric("test_mse_se", "Its standard error over the test samples"),
        Metric("test_mae", "The mean absolute error", "test MAE"),
        Metric("zero_mse", "The mean squared error of predicting 0 on the same samples"),
    )

    def measure(self, problem: Problem, fit: Fit, x: Tensor, y: Tensor) -> dict[str, float]:
        assert fit.model is not None
        zero_mse = y.double().square().mean().item()
        if not 1 / 3 < zero_mse < 3 and not problem.classes:
            raise TrainingError(
                "the target's tails are too heavy for this test set, on which its variance is far "
                f"from 1. {'Transform the outliers' if problem.split else 'Raise n_test'}."
            )
        return {"zero_mse": zero_mse} | prediction_errors(fit.model, x, y)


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


class ErrorRate(Measurement):
    metrics = (
        Metric(
            "error_rate",
            "The share of test rows in the wrong one of a file's two classes",
            "error rate",
        ),
    )

    def applies(self, problem: Problem) -> bool:
        return problem.classes is not None

    def measure(self, problem: Problem, fit: Fit, x: Tensor, y: Tensor) -> dict[str, float]:
        assert fit.model is not None and problem.classes
        middle = sum(problem.classes) / 2
        wrong = (in_blocks(fit.model, x).flatten() > middle) != (y > middle)
        return {"error_rate": wrong.double().mean().item()}


class ValidationError(Measurement):
    needs = "validation"
    metrics = (
        Metric(
            "validation_mse",
            "The mean squared error on held-out training samples, for tuning",
            "validation MSE",
            needs=("validation", "auto"),
        ),
    )

    def measure(self, problem: Problem, fit: Fit, x: Tensor, y: Tensor) -> dict[str, float]:
        assert fit.model is not None and fit.validation is not None
        inputs, labels = fit.validation
        errors = in_blocks(fit.model, inputs).flatten().double() - labels
        return {"validation_mse": errors.square().mean().item()}
