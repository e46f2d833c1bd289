"""What is stored of a cell comes from one run, whatever goes wrong with the run or the disk."""

import builtins
import errno
import os
import time

import pytest

from hierfeat import load
from hierfeat.cells.cell import Cell
from hierfeat.errors import StoreError
from hierfeat.store.kept import keep, load_arrays
from hierfeat.store.records import Record, Store

SWEEP = "sweep function=mine.run n=8"
UNSEEDED = """
    import os, random
    def run(n):
        if os.path.exists("broken"):
            raise ValueError("no luck")
        w = random.SystemRandom().random()
        loss = ["text"] if os.path.exists("half") else [w]
        return {"error": w, "weights": {"w": [w]}, "history": {"loss": loss}}
    """
CELL = Cell({"d": 1, "n": 1, "seed": 0, "choices": {"trainer": "f"}}, keep=["weights"])


def error_and_weight():
    run = load("results", n=8)
    return run.metrics["error"], run.weights["w"][0]


def test_all_that_is_kept_comes_from_the_recorded_run(project):
    project.write("mine.py", UNSEEDED)
    project.run(f"{SWEEP} keep=weights")
    first = error_and_weight()
    project.write("half", "")
    project.run(f"{SWEEP} keep=[weights,history]", status=1)
    assert error_and_weight() == first
    os.remove("half")
    project.run(f"{SWEEP} keep=history")
    error, weight = error_and_weight()
    assert error == weight == load("results", n=8).history["loss"][0] != first[0]

    Store("results").record_path(project.records()[0].id).unlink()
    project.run(SWEEP)
    assert len(set(error_and_weight())) == 1
    assert not list(Store("results").path.rglob("*.tmp"))


def test_a_rerun_that_raises_is_a_failure_and_leaves_the_record(project):
    project.write("mine.py", UNSEEDED)
    project.run(SWEEP)
    before = project.records()
    project.write("broken", "")
    assert "1 cell failed: ValueError: no luck" in project.run(f"{SWEEP} keep=weights", status=1)
    assert 'raise ValueError("no luck")' in project.run("logs results")
    assert '"failed": 1' in project.run("status results --json")
    assert project.records() == before
    assert "1 of the store's 1 cell" in project.run("forget results n=8")
    os.remove("broken")
    project.run(f"{SWEEP} keep=weights")
    assert "No cell has failed" in project.run("logs results")


def write_run(store, value):
    keep(store, CELL, weights={"w": [value]})
    store.write(Record(CELL.id, CELL.config, {"value": value}))


def failing(monkeypatch, owner, name, number, calls, done=False):
    """Make the calls with these numbers fail, before or after they take effect."""
    real, count = getattr(owner, name), iter(range(10**6))

    def call(*arguments, **options):
        if next(count) not in calls:
            return real(*arguments, **options)
        if done:
            real(*arguments, **options)
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(owner, name, call)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    (anchor := tmp_path / "results/launches").mkdir(parents=True)
    return Store(anchor.parent, anchor)


@pytest.mark.parametrize("name", ["fsync", "replace"])
@pytest.mark.parametrize("step", [0, 1])
def test_a_write_that_stops_half_way_mixes_no_runs(store, monkeypatch, name, step):
    write_run(store, 1)
    failing(monkeypatch, os, name, errno.ENOSPC, [step])
    with pytest.raises(StoreError, match="No space"):
        write_run(store, 2)
    if name == "fsync":
        assert store.record(CELL.id).metrics == {"value": 1}
        assert load_arrays(store.kept_path(CELL.id, "weights"))["w"] == [1]
    else:
        assert store.record(CELL.id) is None


@pytest.mark.parametrize("number", [errno.ESTALE, errno.EIO, errno.ENOENT])
def test_a_passing_error_is_not_taken_for_a_moved_store(store, monkeypatch, number):
    monkeypatch.setattr(os, "access", lambda *_: False)
    failing(monkeypatch, os, "stat", number, [0])
    write_run(store, 1)
    assert store.result(CELL).metrics == {"value": 1}


@pytest.mark.parametrize(
    ("owner", "name", "done"),
    [(builtins, "open", False), (os, "replace", False), (os, "replace", True)],
)
def test_a_passing_error_loses_no_record(store, monkeypatch, owner, name, done):
    failing(monkeypatch, owner, name, errno.ESTALE, [0, 2, 4], done)
    write_run(store, 1)
    assert store.result(CELL, pytest.fail).metrics == {"value": 1}


def test_a_lasting_error_is_named_and_a_moved_store_is_not_made_anew(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        failing(patch, os, "stat", errno.EIO, range(100))
        with pytest.raises(StoreError, match="can't be reached: Input/output error"):
            store.check_anchor()
    failing(monkeypatch, os, "fsync", errno.ESTALE, [0])
    moved = store.path.with_name("moved")
    monkeypatch.setattr(time, "sleep", lambda _: moved.exists() or store.path.rename(moved))
    with pytest.raises(StoreError, match="moved or deleted"):
        write_run(store, 1)
    assert not store.path.exists()


@pytest.mark.parametrize("frees_room", [True, False])
def test_forget_on_a_full_disk(project, monkeypatch, frees_room):
    store = Store("results")
    write_run(store, 1)
    sync = os.fsync

    def full(descriptor):
        if not frees_room or store.kept_path(CELL.id, "weights").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", full)
    assert ("No space" in project.run("forget results d=1 --yes")) != frees_room
    assert not project.records()
    assert not store.kept_path(CELL.id, "weights").exists()
