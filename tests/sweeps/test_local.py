import json
import os
import random
import shutil
import signal
import time

import psutil
import pytest

from hierfeat.cli.main import main
from hierfeat.store.records import Store


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_sweep_fills_the_store_and_mends_only_what_is_damaged(lab, capsys):
    grid = ("sweep", "trainer=layerwise,random_features", "d=8", "n=128,256", *lab.REAL)
    lab.run(*grid, "store=my results")
    assert sorted(path.name for path in lab.path.iterdir()) == ["my results", "plugin"]
    store, before = Store(lab.path / "my results"), lab.results("my results")
    assert len(before) == 4

    damaged, *others = map(store.record_path, before)
    stamps = [path.stat().st_mtime_ns for path in others]
    damaged.write_bytes(damaged.read_bytes()[:50])
    assert main(["status", str(store.path), "--json"]) == 0
    out, err = capsys.readouterr()
    assert str(damaged) in err
    assert [sum(row[state] for row in json.loads(out)) for state in ("done", "lost")] == [3, 1]

    assert str(damaged) in lab.run(*grid, "store=my results").stderr
    assert lab.results("my results") == before
    assert [path.stat().st_mtime_ns for path in others] == stamps
    assert "4 done, 0 to run" in lab.run(*grid, "store=my results").stderr


def test_cells_that_raise_or_die_spare_their_neighbours(lab, capsys):
    script = ("trainer.raise_at=20", "trainer.die_at=30", "cluster.workers=1")
    grid = ("sweep", *lab.SCRIPTED, "d=8", "n=10,20,30,40", *script)
    summary = lab.run(*grid, status=1).stderr
    assert lab.counts() == {"done": 2, "failed": 1, "lost": 1}
    assert "1 cell failed: ValueError: [bold]no luck[/bold] with seed 0\n" in summary
    assert "1 cell lost: its worker was killed by SIGKILL" in summary
    assert "trainer=scripted d=8 n=20 seed=0" in summary and "Traceback" not in summary

    assert main(["logs", str(lab.path / "results"), "d=8", "n=d+12", "seed=0"]) == 0
    log = capsys.readouterr().out
    assert "Traceback" in log and "scripted.py" in log and "SIGKILL" not in log

    (lab.path / "mended").touch()
    lab.run(*grid)
    assert [call["n"] for call in lab.calls()] == [10, 20, 30, 40, 20, 30]
    assert lab.counts() == {"done": 4}
    assert not list((lab.path / "plugin").rglob("__pycache__"))


def test_a_sweep_that_only_fails_stops_early(lab):
    script = ("trainer.raise_at=all", "cluster.workers=1")
    summary = lab.run("sweep", *lab.SCRIPTED, "d=8", "seed=range(500)", *script, status=1).stderr
    assert "stopped early" in summary
    assert 10 <= lab.counts()["failed"] <= 12
    assert summary.count("cells failed:") == 1


@pytest.mark.slow
def test_one_broken_trainer_does_not_stop_another(lab):
    grid = ("--config-dir", "plugin", "trainer=scripted,layerwise", "trainer.raise_at=all")
    lab.run("sweep", *grid, "d=8", "n=ladder(100,200,12)", *lab.REAL, "cluster.workers=1", status=1)
    assert lab.counts() == {"done": 12, "failed": 12}


@pytest.mark.slow
def test_a_worker_is_replaced_after_a_cuda_error(lab):
    grid = ("n=10,20", "trainer.break_cuda_at=10", "cluster.isolate=false")
    lab.run("sweep", *lab.SCRIPTED, *grid, status=1)
    assert lab.counts() == {"failed": 1, "done": 1}
    assert len({call["pid"] for call in lab.calls()}) == 2


def test_a_full_disk_is_named_and_spoils_nothing(lab):
    result = lab.run("sweep", *lab.SCRIPTED, "n=10,20,30", "trainer.fill_disk_at=20", status=1)
    assert f"can't write {lab.path}/results/" in result.stderr
    assert "No space left on device" in result.stderr and "Traceback" not in result.stderr
    assert [record.config["n"] for record in lab.records()] == [10]


@pytest.mark.slow
def test_a_curve_stops_at_the_same_rung_after_an_interruption(lab):
    # The test MSE is about 101, 26, 7, 2.6, 1.4 and 1.1.
    grid = ("sweep", *lab.SCRIPTED, "d=8", "n=ladder(10,320,6)", "trainer.wait_at=80")
    launcher = lab.start(*grid, "stop.threshold=10", start_new_session=True)
    lab.wait_for(lambda: len(lab.calls()) == 4)
    os.killpg(launcher.pid, signal.SIGINT)
    message = lab.finish(launcher, status=130).stderr
    assert "Nothing is running" in message and "Traceback" not in message
    assert gone(lab.calls()[-1]["pid"])

    (lab.path / "gate").touch()
    lab.run(*grid, "stop.threshold=10")
    assert lab.counts() == {"done": 4, "skipped": 2}
    assert "2 skipped past the threshold, 0 to run" in lab.run(*grid, "stop.threshold=10").stderr
    assert "1 curve reached the top" in lab.run(*grid, "stop.threshold=0.1").stderr
    assert [call["n"] for call in lab.calls()] == [10, 20, 40, 80, 80, 160, 320]


@pytest.mark.slow
def test_a_looser_rule_in_the_queue_does_not_rob_a_stricter_one(lab):
    grid = ("sweep", *lab.SCRIPTED, "d=8", "n=ladder(10,320,6)", "trainer.wait_at=10", "--detach")
    lab.run(*grid, "stop.threshold=200")
    lab.run(*grid, "stop.threshold=10")
    (lab.path / "gate").touch()
    lab.wait_for(lambda: lab.counts() == {"done": 4, "skipped": 2})


@pytest.mark.fresh
@pytest.mark.slow
def test_a_detached_sweep_spreads_over_gpus_and_is_cancelled_alone(lab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "6,7")
    with (lab.path / "plugin/scripted.py").open("a") as file:
        file.write("def unused():\n    import cupy\n")  # a GPU's code, whatever torch's build
    grid = ("sweep", *lab.SCRIPTED, "seed=0,1,2", "trainer.wait_at=all", "cluster.threads=1")
    assert "hierfeat cancel results" in lab.run(*grid, "--detach").stderr
    lab.wait_for(lambda: len(lab.calls()) == 2 and lab.counts() == {"running": 2, "pending": 1})
    assert {(call["gpu"], call["threads"]) for call in lab.calls()} == {("6", 1), ("7", 1)}
    assert "3 already queued or running, 0 to run" in lab.run(*grid, "--detach").stderr

    shutil.copytree(lab.path / "results", lab.path / "copy")
    assert main(["cancel", str(lab.path / "copy")]) == 0
    assert lab.counts() == {"running": 2, "pending": 1}
    assert main(["cancel", str(lab.path / "results")]) == 0
    assert lab.counts() == {"lost": 3}
    assert all(gone(call["pid"]) for call in lab.calls())


@pytest.mark.slow
def test_workers_end_with_a_killed_launcher(lab):
    launcher = lab.start("sweep", *lab.SCRIPTED, "trainer.wait_at=all")
    lab.wait_for(lab.calls)
    launcher.kill()
    lab.wait_for(lambda: gone(lab.calls()[0]["pid"]) and lab.counts() == {"lost": 1})


@pytest.mark.slow
def test_two_launchers_run_each_cell_once(lab):
    grid = ("sweep", *lab.SCRIPTED, "d=8", "n=10,20", "seed=range(10)", "cluster.workers=1")
    for launcher in [lab.start(*grid), lab.start(*grid)]:
        lab.finish(launcher)
    assert len(lab.records()) == len(lab.calls()) == 20


@pytest.mark.slow
def test_hydras_multirun_writes_to_the_same_store(lab):
    grid = ("d=8", "n=128,256", *lab.REAL)
    lab.run("run", "-m", *grid)
    assert lab.counts() == {"done": 2}
    assert "2 done, 0 to run" in lab.run("sweep", *grid).stderr


@pytest.mark.fresh
@pytest.mark.slow
def test_hydras_submitit_launcher_writes_to_the_same_store(lab):
    grid = ("d=8", "n=128,256", *lab.REAL)
    lab.run("run", "-m", "hydra/launcher=submitit_local", *grid)
    assert "2 done, 0 to run" in lab.run("sweep", *grid).stderr


@pytest.mark.fresh
@pytest.mark.slow
def test_twenty_kills_change_no_digit(lab):
    axes = ("trainer=layerwise,random_features", "d=8,12", "n=ladder(64,8192,8)", "seed=range(25)")
    grid = ("sweep", *axes, "stop.threshold=0.5", *lab.REAL)
    lab.run(*grid, "store=calm")
    expected = lab.results("calm")

    def finished():
        return len(list(lab.path.glob("results/records/*/*.json")))

    chance = random.Random(0)
    for _ in range(20):
        goal = finished() + chance.randint(1, 15)
        launcher = lab.start(*grid, start_new_session=True)
        if chance.random() < 0.3:
            time.sleep(chance.uniform(0, 2))  # while it plans, copies the code or starts workers
        else:
            lab.wait_for(lambda goal=goal: finished() >= goal)
        chance.choice([os.kill, os.killpg])(launcher.pid, signal.SIGKILL)
        lab.finish(launcher, status=-signal.SIGKILL)
    assert 0 < finished() < len(expected)
    lab.run(*grid)
    assert lab.results() == expected
    assert lab.counts() == lab.counts("calm") and lab.counts()["skipped"] > 0
