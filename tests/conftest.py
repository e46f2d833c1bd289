import os
import subprocess
import sys

import pytest
import threadpoolctl
from hypothesis import settings

from hierfeat.config.composer import Composer
from hierfeat.config.overrides import parse_overrides
from hierfeat.experiments.learning import build
from hierfeat.numerics.deferred import torch
from hierfeat.trainers import evaluate

# Tests run side by side, so each takes one core. torch reads this when a test first imports it.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    threadpoolctl.threadpool_limits(1)

os.environ["HIERFEAT_CHANGES"] = ""  # a developer's edits are not those of the tests' user

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

OPT_IN = {
    "slow": ("HIERFEAT_SLOW_TESTS", "takes minutes"),
    "slurm": ("HIERFEAT_SLURM_TESTS", "needs root and SLURM's daemons"),
}


def pytest_runtest_setup(item):
    for marker, (variable, reason) in OPT_IN.items():
        if item.get_closest_marker(marker) and os.environ.get(variable) != "1":
            pytest.skip(f"{reason}; set {variable}=1 to run it")
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU, and there is none")


@pytest.fixture
def cli(tmp_path):
    """Run `hierfeat ARGUMENTS` as a user would, in the test's own folder."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "hierfeat", *map(str, arguments)]
        options = {"cwd": tmp_path, "timeout": 600} | options
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run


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


@pytest.fixture(params=[1, 3])
def threads(request):
    """The number of threads that torch has during the test."""
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)
