import os
import subprocess
import sys

import pytest
from hypothesis import settings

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
