"""Options that users write: one class, with the checks that ours get."""

import logging
import subprocess
import sys

import pytest

from hierfeat import InputError, Problem
from hierfeat.cells.config.composer import Composer
from hierfeat.trainers import Fit, Layerwise

SOURCE = """
from dataclasses import dataclass
from typing import Literal

from hierfeat.trainers import Layerwise, Trainer


@dataclass(frozen=True)
class Typed(Trainer):
    k: int
    rate: float = 0.5
    mode: Literal["near", "far"] = "near"


class Sub(Layerwise):
    pass
"""


@pytest.fixture
def cell(tmp_path):
    (tmp_path / "users_parts.py").write_text(SOURCE)
    (tmp_path / "trainer").mkdir()
    (tmp_path / "trainer/typed.yaml").write_text(
        "_target_: users_parts.Typed\nk: 1\nrate: 1\nmode: near"
    )
    (tmp_path / "trainer/sub.yaml").write_text("_target_: users_parts.Sub\nn1: 100\nn2: 50")
    yield lambda point: Composer([tmp_path]).cells([point])[0]
    sys.modules.pop("users_parts", None)


@pytest.mark.parametrize(("key", "value"), [("k", 1.5), ("k", "a"), ("rate", True), ("mode", "x")])
def test_a_typed_field_is_checked_while_planning(cell, key, value):
    with pytest.raises(InputError, match=f"trainer.{key}={value} is not valid"):
        cell({"trainer": "typed", f"trainer.{key}": value})


def test_checking_does_not_respell_a_value_and_so_change_its_id(cell):
    assert repr(cell({"trainer": "typed"}).config["trainer"]["rate"]) == "1"


def test_a_subclass_with_no_schema_records_the_samples_that_it_sees(cell):
    assert cell({"trainer": "sub", "n": 4096}).n == 150


def test_a_subclass_that_overrides_fit_is_not_passed_over():
    class Mine(Layerwise):
        def fit(self, problem, n):
            return Fit(None, metrics={"n": n})

    assert [fit.metrics["n"] for fit in Mine().fit_curve(Problem(), [8, 9])] == [8, 9]


def test_the_library_leaves_the_process_as_it_was(cell, tmp_path):
    before = sys.path[:], sys.dont_write_bytecode, logging.root.handlers[:]
    cell({"trainer": "typed"})
    assert (sys.path, sys.dont_write_bytecode, logging.root.handlers) == before
    assert not (tmp_path / "__pycache__").exists()
    code = "import ctypes, hierfeat.problems.problem as p; ctypes.CDLL = None; print(p.Problem().d)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "16\n"
