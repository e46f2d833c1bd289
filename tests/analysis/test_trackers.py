"""Trackers' exports: runs that died early, and settings that mustn't be lost."""

import numpy as np
import pandas as pd
import pytest

from hierfeat.analysis import fit

SETTINGS = ["d", "n", "seed", "method", "folder"]


@pytest.fixture
def runs(power_law):
    return power_law(k=2, d=(16, 32, 64, 128)).assign(method="a", steps=100, done=False)


def ray(runs):
    names = {name: f"config/{name}" for name in SETTINGS} | {"steps": "training_iteration"}
    ids = [f"t_{i}" for i in range(len(runs))]
    return runs.rename(columns=names).assign(trial_id=ids, hostname="a", pid=range(len(runs)))


def wandb(runs):
    return pd.DataFrame(
        {
            "summary": str({"test_mse": row["test_mse"], "_step": row["steps"], "_runtime": i}),
            "config": str({name: row[name] for name in SETTINGS if name in row}),
            "name": f"run-{i}",
        }
        for i, row in enumerate(runs.to_dict("records"))
    )


def killed(runs, dead, steps=3):
    return runs.assign(test_mse=runs.test_mse.mask(dead, 5.0), steps=runs.steps.mask(dead, steps))


def fitted(table, **options):
    """The exponents, the number of runs behind them, and the notes."""
    notes = []
    fits = fit(table, "test_mse", 0.3, on_note=notes.append, **options)
    return [x.k for x in fits], sum(len(x.curves.n) for x in fits), " ".join(notes)


SCHEDULES = {
    "constant": lambda runs: 100,
    "follows n": lambda runs: runs.n // 4,
    "capped": lambda runs: np.minimum(runs.n // 4, 100),
    "shrinks with n": lambda runs: 2**26 // runs.n,
    "shrinks with d": lambda runs: 2**12 // runs.d,
}


@pytest.mark.parametrize("export", [ray, wandb])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_just_the_runs_that_died_are_left_out(runs, export, schedule):
    runs = runs.assign(steps=SCHEDULES[schedule](runs), folder=[f"out/{i}" for i in runs.index])
    dead = (runs.d == 128) & (runs.seed > 0) & runs.n.between(2**14, 2**18)
    k, count, notes = fitted(export(killed(runs, dead)))
    assert (k, count) == ([pytest.approx(2)], len(runs) - 6)
    assert "didn't finish were left out: 6" in notes


@pytest.mark.parametrize("export", [ray, wandb])
def test_every_seed_of_a_cell_may_die(runs, export):
    table = export(killed(runs, (runs.d == 128) & runs.n.between(2**14, 2**18)))
    assert fitted(table)[:2] == ([pytest.approx(2)], len(runs) - 9)
    length = "training_iteration" if export is ray else "_step"
    assert fitted(table, ignore=[length])[1] == len(runs)
    assert fitted(table.assign(state="finished"))[1] == len(runs)


@pytest.mark.parametrize("export", [ray, wandb])
def test_runs_of_no_set_length_are_kept_with_a_note(runs, export):
    runs["steps"] = np.random.default_rng(0).integers(5, 30, len(runs))
    _, count, notes = fitted(export(runs))
    assert count == len(runs) and "no state column" in notes


@pytest.mark.parametrize("export", [ray, wandb])
def test_each_method_has_a_length_of_its_own(runs, export):
    both = pd.concat([runs, runs[runs.seed == 0].assign(method="b", steps=10)], ignore_index=True)
    assert fitted(export(both))[1] == len(both)


def test_rays_done_tells_a_deliberate_stop_from_a_death(runs):
    runs = runs.assign(steps=np.random.default_rng(0).integers(5, 30, len(runs)), done=True)
    dead = (runs.d == 128) & (runs.n == 2**14)
    table = ray(killed(runs, dead).assign(done=~dead))
    assert fitted(table)[:2] == ([pytest.approx(2)], len(runs) - 3)


def test_a_run_that_stopped_as_it_diverged_is_a_result(runs):
    runs.loc[0, ["test_mse", "steps"]] = np.inf, 3
    assert fitted(ray(runs))[1] == len(runs)


def test_rays_failed_trials_are_left_out_by_their_status(runs):
    dead = (runs.d == 128) & (runs.n == 2**14)
    table = ray(killed(runs, dead)).assign(status=np.where(dead, "ERROR", "TERMINATED"))
    assert fitted(table)[:2] == ([pytest.approx(2)], len(runs) - 3)


EXPORTS = {
    "W&B": lambda t: t.assign(Name="x", State="finished", Created=1, **{"params.depth": 2}),
    "W&B, some nested": lambda t: t.assign(Name="x", Runtime=1, Sweep="").rename(
        columns={"d": "config.d", "n": "config.n"}
    ),
    "MLflow": lambda t: t.assign(run_id=1, source_type="LOCAL", **{"params.depth": 2}),
    "W&B's API": lambda t: wandb(t.drop(columns="method").assign(steps=9)).assign(method=t.method),
    "Ray": lambda t: ray(t.drop(columns="method").assign(steps=9)).assign(method=t.method),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_a_prefixed_column_does_not_pool_two_methods(power_law, export):
    one, two = (power_law(k=k, d=(16, 32, 64), method=f"k{k}") for k in (2, 3))
    both = pd.concat([one, two.assign(seed=two.seed + 3)], ignore_index=True)
    assert fitted(EXPORTS[export](both))[0] == pytest.approx([2, 3])
