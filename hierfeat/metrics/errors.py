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
        Metric("test_mse", "The mean squared error, over the labels' variance", "test MSE"),
        Metric("test_mse_se", "Its standard error over the test samples"),
        Metric("test_mae", "The mean absolute error", "test MAE"),
        Metric("zero_mse", "The mean squared error of predicting 0 on the same samples"),
    )

    def measure(self, problem: Problem, fit: Fit, x: Tensor, y: Tensor) -> dict[str, float]:
        assert fit.model is not None
        variance = problem.coding.variance
        zero_mse = y.double().square().mean().item() / variance
        if not 1 / 3 < zero_mse < 3 and not (problem.coding.classes or problem.task):
            raise TrainingError(
                "the target's tails are too heavy for this test set, on which its variance is far "
                f"from 1. {'Transform the outliers' if problem.split else 'Raise n_test'}."
            )
        return {"zero_mse": zero_mse} | prediction_errors(fit.model, x, y, variance)


def prediction_errors(model: Map, x: Tensor, y: Tensor, variance: float = 1.0) -> dict[str, float]:
    prediction = in_blocks(model, x)
    # A column would broadcast against y, and give a wrong error without complaint.
    if prediction.shape not in (y.shape, (*y.shape, 1)):
        raise ValueError(f"the model returned shape {tuple(prediction.shape)} for {len(y)} inputs")
    errors = (prediction.reshape(y.shape).double() - y.double()) / math.sqrt(variance)
    squares = errors.square().reshape(len(y), -1).mean(1)
    return {
        "test_mse": squares.mean().item(),
        "test_mse_se": squares.std().item() / math.sqrt(len(y)),
        "test_mae": errors.abs().mean().item(),
    }


class ErrorRate(Measurement):
    metrics = (
        Metric(
            "error_rate",
            "The share of test rows that are put in a wrong class",
            "error rate",
        ),
    )

    def applies(self, problem: Problem) -> bool:
        return bool(problem.coding.classes)

    def measure(self, problem: Problem, fit: Fit, x: Tensor, y: Tensor) -> dict[str, float]:
        assert fit.model is not None
        wrong = problem.coding.decode(in_blocks(fit.model, x)) != problem.coding.decode(y)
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
        errors = in_blocks(fit.model, inputs).reshape(labels.shape).double() - labels
        return {"validation_mse": errors.square().mean().item() / problem.coding.variance}
