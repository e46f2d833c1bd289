import pytest

from hierfeat.config import Composer, parse_overrides
from hierfeat.runner import build
from hierfeat.trainers import evaluate


@pytest.fixture(scope="session")
def cell():
    """The cell of a line of overrides, as `hierfeat run` would make it."""
    composer = Composer()

    def make(overrides):
        point = {key: value for key, (value,) in parse_overrides(overrides.split()).items()}
        return composer.cells([point])[0]

    return make


@pytest.fixture(scope="session")
def run(cell):
    """That cell's metrics and tuned values."""

    def train(overrides, device="cpu"):
        chosen = cell(overrides)
        problem, trainer = build(chosen, device=device)
        fit = trainer.fit(problem, chosen.n)
        return evaluate(problem, fit) | fit.tuned

    return train
