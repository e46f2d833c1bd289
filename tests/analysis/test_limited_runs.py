"""A fit names the limit on steps where the runs that decide it ended there."""

import json

import pytest

from hierfeat.cells.cell import Cell
from hierfeat.store.records import Record, Store

QUESTION = ("--metric", "test_mse", "--threshold", 0.3)
LADDER = (16, 64, 256, 1024, 4096)


@pytest.fixture
def stored(tmp_path):
    """A store with n* = 2d², whose runs meet their limit wherever `meets(d, n, seed)`."""

    def write(meets, max_steps=100, ladder=lambda d, seed: LADDER):
        (store := Store(tmp_path / "store")).create()
        for d, seed in [(d, seed) for d in (4, 8, 16, 32) for seed in range(3)]:
            for n in ladder(d, seed):
                config = {"d": d, "n": n, "seed": seed, "choices": {"trainer": "end_to_end"}}
                config["trainer"] = {"max_steps": max_steps}
                tuned = {"max_steps": 100 * d} if isinstance(max_steps, str) else {}
                tuned["steps"] = tuned.get("max_steps", max_steps) - (not meets(d, n, seed))
                metrics = {"test_mse": 0.3 * (2 + (seed - 1) / 10) * d**2 / n}
                store.write(Record(Cell(config).id, config, metrics, tuned=tuned))
        return tmp_path / "store"

    return write


@pytest.fixture
def named(command):
    def warnings(source, question=QUESTION):
        status, printed, messages = command("fit", source, *question, "--format", "json")
        assert status == 0, messages
        return [x for fit in json.loads(printed) for x in fit["warnings"] if "max_steps" in x]

    return warnings


def test_it_names_the_key_its_value_and_the_d(stored, named, command, report_without_figures):
    store = stored(lambda d, n, seed: d >= 16)
    (warning,) = named(store)
    assert "at d=16,32 took all the 100 steps of trainer.max_steps=100," in warning
    assert warning.endswith("Raise or remove trainer.max_steps.")
    (export := store.with_name("runs.csv")).write_text(command("export", store)[1])
    assert named(export) == [warning]
    assert command("report", store, "-o", page := store.with_name("page.html"))[0] == 0
    assert "trainer.max_steps=100" in page.read_text()


@pytest.mark.parametrize(
    ("setting", "cure"),
    [("auto", "Raise trainer.length."), ("100*d", "Raise or remove trainer.max_steps.")],
)
def test_a_limit_that_follows_the_cell_is_read_from_its_record(stored, named, setting, cure):
    (warning,) = named(stored(lambda d, n, seed: d >= 16, setting))
    assert f"d=16,32 took all the 1,600 to 3,200 steps of trainer.max_steps={setting}," in warning
    assert warning.endswith(cure)


@pytest.mark.parametrize(
    ("meets", "binds"),
    [
        pytest.param(lambda d, n, seed: n == d**2, True, id="just below"),
        pytest.param(lambda d, n, seed: n != d**2, False, id="everywhere else"),
        pytest.param(lambda d, n, seed: seed > 0, True, id="most seeds"),
        pytest.param(lambda d, n, seed: seed == 0, False, id="one seed"),
    ],
)
def test_only_most_of_the_runs_just_below_the_crossing_count(stored, named, meets, binds):
    assert ["d=4,8,16,32 " in x for x in named(stored(meets))] == [True] * binds


def test_where_no_d_crosses_the_runs_at_the_largest_n_count(stored, named):
    store = stored(lambda d, n, seed: n == 4096, ladder=lambda d, seed: LADDER[: 2 if seed else 5])
    (warning,) = named(store, ("--metric", "test_mse", "--threshold", 1e-6))
    assert "d=4,8,16,32 " in warning
    assert not named(store, ("--metric", "test_mse", "--threshold", 1e6))


def test_beta_names_the_fitted_n(stored, named):
    store, beta = (
        stored(lambda d, n, seed: d == 8 and n >= 1024),
        ("--metric", "test_mse", "--beta"),
    )
    (warning,) = named(store, beta)
    assert "n=1024,4096 took all the 100 steps of trainer.max_steps=100," in warning
    assert not named(store, (*beta, "--n-range", ",256"))
