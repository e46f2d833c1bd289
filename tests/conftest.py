import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import shortcuts
import threadpoolctl
from hypothesis import settings

from hierfeat.cells.config.composer import Composer
from hierfeat.cells.config.overrides import parse_overrides
from hierfeat.cells.experiments.learning import build
from hierfeat.cells.host.process import reuse_freed_memory
from hierfeat.numerics.deferred import torch
from hierfeat.trainers import evaluate

# Tests run side by side, so each takes one core. torch reads this when a test first imports it.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    threadpoolctl.threadpool_limits(1)

os.environ["HIERFEAT_CHANGES"] = ""  # a developer's edits are not those of the tests' user

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
OPT_IN = {
    "slow": ("HIERFEAT_SLOW_TESTS", "too slow for the quick tests"),
    "slurm": ("HIERFEAT_SLURM_TESTS", "needs root and SLURM's daemons"),
}


def pytest_sessionstart():
    shortcuts.compose_once()
    shortcuts.compile_once()


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go through all of torch and pandas
    reuse_freed_memory()  # as a worker does


def pytest_runtest_setup(item):
    for marker, (variable, reason) in OPT_IN.items():
        if item.get_closest_marker(marker) and os.environ.get(variable) != "1":
            pytest.skip(f"{reason}; set {variable}=1 to run it")
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU, and there is none")


def python_settings():
    """The variables that an interpreter reads only as it starts."""
    return {key: value for key, value in os.environ.items() if key.startswith("PYTHON")}


class Warm:
    """The process of support/warm.py, which starts when it is first needed."""

    def __init__(self):
        self.process = None
        self.settings = python_settings()
        # A fork gets none of its parent's threads, so the libraries must start none.
        names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        self.environment = os.environ | dict.fromkeys(names, "1")

    def suits(self, folder):
        """Whether it has the hierfeat that `python -m hierfeat` would, and can fork safely."""
        same = python_settings() == self.settings and not Path(folder, "hierfeat").exists()
        return same and sys.platform == "linux"

    def run(self, arguments, folder, timeout):
        """Return the exit status, the output and the messages."""
        if not self.process:
            command = [sys.executable, ROOT / "tests/support/warm.py"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self.process = subprocess.Popen(command, cwd=ROOT, env=self.environment, **pipes)
        request = [arguments, os.path.abspath(folder), dict(os.environ), timeout]
        try:
            print(json.dumps(request), file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
            assert answer, f"{arguments} timed out, or warm.py failed. See the captured stderr."
        except BaseException:
            self.stop()  # a late answer must not go to the next test
            raise
        return json.loads(answer)

    def stop(self):
        if process := self.process:
            self.process = None
            process.kill()
            process.communicate()


@pytest.fixture(scope="session")
def warm():
    yield (warm := Warm())
    warm.stop()


@pytest.fixture
def cli(tmp_path, warm, request):
    """Run `hierfeat ARGUMENTS` as a user would, in the test's own folder.

    The process is a fork of one that has already imported hierfeat, torch and pandas. It is a new
    interpreter with `fresh=True`, with any further option for `subprocess.run`, and in tests
    marked `fresh` or `slurm`. Ask for that in a test of what a command imports, or how it exits.
    """
    marked = any(map(request.node.get_closest_marker, ("fresh", "slurm")))

    def run(*arguments, cwd=tmp_path, timeout=600, fresh=marked, **options):
        words = list(map(str, arguments))
        command = [sys.executable, "-m", "hierfeat", *words]
        if fresh or options or not warm.suits(cwd):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            return subprocess.run(command, cwd=cwd, timeout=timeout, **pipes | options)
        return subprocess.CompletedProcess(command, *warm.run(words, cwd, timeout))

    return run


@pytest.fixture(scope="session")
def cell():
    """The cell of a line of overrides, as `hierfeat run` would make it."""
    shared = Composer()

    def make(overrides):
        point = {key: value for key, (value,) in parse_overrides(overrides.split()).items()}
        return shared.cells([point])[0]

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
