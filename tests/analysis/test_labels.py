"""A group's label hides no difference from the other groups."""

import pandas as pd
import pytest

from hierfeat.analysis import read_curves

A, B = {"trainer": "end_to_end"}, {"trainer": "ntk"}


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        pytest.param(
            [A | {"n_test": 8, "trainer.max_steps": 1}, A | {"n_test": 9, "trainer.max_steps": 2}],
            {"trainer", "n_test", "trainer.max_steps"},
            id="two keys that differ together",
        ),
        pytest.param(
            [A | {"n_test": 8, "network.m1": 1}, A | {"n_test": 9, "network.m1": None}],
            {"trainer", "n_test", "network.m1"},
            id="one of them empty",
        ),
        pytest.param(
            [{"function": "a.f", "args.x": x, "function.sha256": f"v{x}"} for x in (1, 2)],
            {"function", "args.x", "function.sha256"},
            id="edited code",
        ),
        pytest.param(
            [A | {"trainer.model": f"{x}.Net", "trainer.sha256": x} for x in "ab"],
            {"trainer", "trainer.model"},
            id="a module's name stands for its code",
        ),
        pytest.param(
            [A | {"trainer.lr": 1, "network.m1": 1}, B | {"trainer.depth": 3, "network.m1": 2}],
            {"trainer"},
            id="a trainer's name stands for its own keys",
        ),
    ],
)
def test_labels(power_law, settings, labels):
    groups = read_curves(pd.concat(power_law(**each) for each in settings), "test_mse")
    assert [set(curves.group) for curves in groups] == [labels] * 2


def test_by_stands_only_for_what_follows_from_it(power_law):
    parts = [{"arm": "a", "x": 1, "y": 1, "z": 1}, {"arm": "a", "x": 2, "y": 2, "z": 1}]
    parts += [{"arm": "b", "x": 1, "y": 1, "z": 2}]
    groups = read_curves(pd.concat(power_law(**x) for x in parts), "test_mse", by=["arm"])
    assert [curves.name for curves in groups] == ["arm=a x=1 y=1", "arm=a x=2 y=2", "arm=b x=1 y=1"]
