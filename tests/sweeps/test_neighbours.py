"""A cell of a user's code gives the same result whichever cells its worker ran before."""

import random

import numpy as np
import pytest
import torch

ONE_WORKER = "cluster.workers=1"


def by(lab, *keys):
    """Each record's metrics, by these columns."""
    found = {tuple(r.settings()[key] for key in keys): r.metrics for r in lab.records()}
    return {key if len(key) > 1 else key[0]: metrics for key, metrics in found.items()}


def test_the_global_generators_start_from_the_cells_seed(lab, write):
    write(
        "mine.py",
        """
        import random, sys
        import numpy as np
        TEACHER = np.random.rand()
        np.random.seed(0)
        def run(n):
            draws = {"python": random.random(), "numpy": np.random.rand(), "teacher": TEACHER}
            return draws | {"torch": "torch" in sys.modules}
        """,
    )
    seeds = f"seed=0,1,2,{2**32}"
    lab.run("sweep", "function=mine.run", "n=1,2", seeds, "cluster.workers=2")
    found = by(lab, "seed", "n")
    teacher = found[0, 1]["teacher"]
    for seed in range(3):
        draws = {
            "python": random.Random(seed).random(),
            "numpy": np.random.RandomState(seed).rand(),
        }
        assert found[seed, 1] == found[seed, 2] == draws | {"teacher": teacher, "torch": 0}
    assert found[2**32, 1] == found[2**32, 2]
    assert len({teacher, *(metrics["numpy"] for metrics in found.values())}) == 5


@pytest.mark.slow
def test_a_torch_that_is_imported_late_is_seeded_and_has_its_defaults(lab, write):
    write(
        "mine.py",
        """
        import sys
        def run(n):
            early = "torch" in sys.modules
            import numpy, torch
            found = {
                "torch": torch.rand(()), "numpy": numpy.random.rand(), "early": early,
                "threads": torch.get_num_threads(), "grad": torch.is_grad_enabled(),
                "strict": torch.are_deterministic_algorithms_enabled(),
                "benchmark": torch.backends.cudnn.benchmark,
                "exact": torch.get_float32_matmul_precision() == "highest",
                "own_loader": type(torch.__loader__).__name__ == "SourceFileLoader",
            }
            def square(x):
                import colorsys
                return x * x
            found["slope"] = torch.func.vmap(square)(torch.ones(1))
            torch.set_default_dtype(torch.float64)
            torch.set_default_device("meta")
            torch.set_num_threads(3)
            torch.set_grad_enabled(False)
            torch.set_deterministic_debug_mode("error")
            torch.backends.cudnn.benchmark = True
            if n != 2:
                torch.set_float32_matmul_precision("medium")
            else:
                torch.backends.cuda.matmul.fp32_precision = "tf32"
                raise ValueError
            return found
        """,
    )
    grid = ["n=1,2,3", "seed=5,6", ONE_WORKER, "cluster.threads=1"]
    lab.run("sweep", "function=mine.run", *grid, status=1)
    found = by(lab, "seed", "n")
    expected = {"threads": 1, "grad": 1, "strict": 0, "benchmark": 0, "exact": 1, "own_loader": 1}
    expected |= {"slope": 1}
    assert sum(metrics.pop("early") for metrics in found.values()) == 3  # the worker has loaded it
    for seed in (5, 6):
        draws = {"numpy": np.random.RandomState(seed).rand()}
        draws["torch"] = torch.rand((), generator=torch.Generator().manual_seed(seed)).item()
        assert found[seed, 1] == found[seed, 3] == expected | draws
    assert all(record.provenance["tf32"] for record in lab.records())  # as the cell left it


def test_the_folder_and_the_environment_are_as_the_import_left_them(lab, write, monkeypatch):
    monkeypatch.setenv("THEIRS", "1")
    write("data/inner/file", "")
    write(
        "mine.py",
        """
        import os
        os.chdir("data")
        os.environ["COUNT"] = "1"
        def run(n):
            os.chdir("inner")
            found = int(os.environ["COUNT"] + os.environ.pop("THEIRS") + os.getenv("NEW", "0"))
            os.environ.update(COUNT="2", NEW="2")
            return found
        """,
    )
    lab.run("sweep", "function=mine.run", "n=1,2,3", ONE_WORKER)
    assert by(lab, "n") == {n: {"value": 110} for n in (1, 2, 3)}


def test_what_a_late_import_changes_holds_in_each_cell_that_makes_it(lab, write):
    write("data/file", "")
    write("moves.py", "import os\nos.chdir('data')")
    write("seeds.py", "import random\nrandom.seed(7)")
    write("sets.py", "import os\nos.environ['LIBRARY'] = '3'")
    write(
        "mine.py",
        """
        import os, random
        def run(n):
            import sets
            if n in (3, 4):
                import moves
            if n in (5, 6):
                import seeds
            found = {"moved": os.path.exists("file"), "variable": int(os.environ["LIBRARY"])}
            return found | {"draw": random.random()}
        """,
    )
    lab.run("sweep", "function=mine.run", "n=range(1,8)", ONE_WORKER)
    found = by(lab, "n")
    for n in range(1, 8):
        draw = random.Random(7 if n in (5, 6) else 0).random()
        assert found[n] == {"moved": n in (3, 4), "variable": 3, "draw": draw}


def test_what_one_module_sets_at_import_does_not_reach_another(lab, write):
    for name in ("first", "second"):
        write(
            f"{name}.py",
            f"""
            import os
            os.environ["NAMES"] = os.getenv("NAMES", "") + " {name}"
            def run(n): return len(os.environ["NAMES"].split())
            """,
        )
    lab.run("sweep", "function=first.run,second.run", "n=1,2", "seed=0,1", ONE_WORKER)
    assert [record.metrics["value"] for record in lab.records()] == [1] * 8


@pytest.mark.parametrize("place", ["at import", "in the call"])
def test_a_function_may_set_the_start_method(lab, write, place):
    line = "multiprocessing.set_start_method('spawn')"
    write(
        "mine.py",
        f"""
        import multiprocessing
        {line if place == "at import" else ""}
        def run(n):
            {line if place == "in the call" else ""}
            if n == 1:
                (child := multiprocessing.Process(target=abs, args=[1])).start()
                child.join()
                assert child.exitcode == 0
            return multiprocessing.get_start_method() == "spawn"
        """,
    )
    lab.run("sweep", "function=mine.run", "n=1,2,3", ONE_WORKER)
    assert by(lab, "n") == {n: {"value": 1} for n in (1, 2, 3)}


def test_isolated_cells_share_no_state_and_still_stop_fail_and_get_lost(lab, write):
    write(
        "mine.py",
        """
        import os
        SETTINGS = {"rate": 1.0}
        def run(d, n):
            SETTINGS["rate"] /= d
            if n == 2: raise ValueError
            if n == 3: os._exit(0)
            return SETTINGS["rate"] / n
        """,
    )
    grid = ["d=2,4,8", "n=range(1,9)", "stop.threshold=0.1", "stop.rising=false"]
    lab.run("sweep", "function=mine.run", *grid, status=1)
    ladders = {2: (1, 4, 5, 6), 4: (1, 4, 5), 8: (1, 4, 5)}
    assert by(lab, "d", "n") == {(d, n): {"value": 1 / d / n} for d in ladders for n in ladders[d]}
    assert lab.counts() == {"done": 10, "failed": 3, "lost": 3, "skipped": 8}


TEACHER = """
    import functools, os
    import numpy as np
    @functools.lru_cache
    def teacher(d):
        return np.random.normal(size=d)
    def run(d, n, seed):
        return {"first": teacher(d)[0], "parent": os.getppid()}
    """


@pytest.mark.parametrize("words", [[], ["cluster.isolate=false"]])
def test_a_cached_teacher_is_each_seeds_own_unless_cells_share(lab, write, words):
    write("mine.py", TEACHER)
    lab.run("sweep", "function=mine.run", "d=8", "n=8", "seed=range(3)", ONE_WORKER, *words)
    found = by(lab, "seed")
    own = {np.random.RandomState(seed).normal(): seed for seed in range(3)}
    drawn_by = [own[found[seed]["first"]] for seed in range(3)]
    assert drawn_by == ([drawn_by[0]] * 3 if words else [0, 1, 2])
    assert len({metrics["parent"] for metrics in found.values()}) == 1


@pytest.mark.slow
def test_the_cells_of_a_multirun_share_no_teacher(lab, write):
    write("mine.py", TEACHER)
    lab.run("run", "-m", "function=mine.run", "d=8", "n=8", "seed=0,1")
    found = {seed: metrics["first"] for seed, metrics in by(lab, "seed").items()}
    assert found == {seed: np.random.RandomState(seed).normal() for seed in (0, 1)}


@pytest.mark.slow
def test_a_backbone_at_module_level_is_untrained_in_each_cell(lab, write):
    write(
        "mine.py",
        """
        from torch import nn
        TRUNK = nn.Sequential(nn.Linear(4, 16), nn.Tanh())
        def network(d):
            return nn.Sequential(TRUNK, nn.Linear(16, 1))
        """,
    )
    words = ["trainer=end_to_end", "trainer.model=mine.network", "trainer.max_steps=20", "d=4"]
    words += ["target=single_index", "target.link=z1**2", "n_test=64", "cluster.threads=1"]
    lab.run("sweep", *words, "n=20,40", "seed=0,1", ONE_WORKER, "cluster.stack=1")
    lab.run("sweep", *words, "n=40", "seed=1", "store=alone")
    (alone,) = lab.records("alone")
    assert by(lab, "n", "seed")[40, 1] == alone.metrics
    lab.run("sweep", *words, "n=20,40", "seed=0,1", ONE_WORKER, "store=stacked")
    (member,) = (record for record in lab.records("stacked") if record.id == alone.id)
    assert member.metrics == pytest.approx(alone.metrics, rel=1e-6)  # a stack rounds differently


@pytest.mark.slow
def test_a_target_with_a_memory_starts_afresh_at_each_n(lab, write):
    write("conf/target/mine.yaml", "_target_: mine.Drifting")
    write(
        "mine.py",
        """
        from hierfeat.targets import Target
        CALLS = []
        class Drifting(Target):
            def build(self, d, data, rng):
                CALLS.append(d)
                power = len(CALLS)
                return (lambda x: x[:, :1]), (lambda z: z[:, 0] ** power)
        """,
    )
    words = ["--config-dir", "conf", "target=mine", "trainer=ntk", "d=4", "n_test=64", ONE_WORKER]
    lab.run("sweep", *words, "n=16,32", "seed=0,1")
    lab.run("sweep", *words, "n=32", "seed=1", "store=alone")
    (alone,) = lab.records("alone")
    assert by(lab, "n", "seed")[32, 1] == alone.metrics


@pytest.mark.parametrize(
    ("made", "used"),
    [
        ("numpy.random.default_rng()", "X.random()"),
        ("random.Random()", "X.random()"),
        ("ThreadPoolExecutor(1); X.submit(int).result()", "X.submit(random.random).result(60)"),
    ],
)
def test_what_a_fork_would_repeat_or_lose_is_made_again_for_each_cell(lab, write, made, used):
    write(
        "mine.py",
        f"""
        import random, numpy
        from concurrent.futures import ThreadPoolExecutor
        X, CALLS = None, []
        X = {made}
        def run(n):
            CALLS.append(n)
            return dict(draw={used}, calls=len(CALLS))
        """,
    )
    lab.run("sweep", "function=mine.run", "n=1", "seed=range(3)", ONE_WORKER)
    found = by(lab, "seed").values()
    assert len({metrics["draw"] for metrics in found}) == 3
    assert [metrics["calls"] for metrics in found] == [1] * 3


def test_files_that_the_import_opened_are_read_from_the_start_and_written_once(lab, write):
    write("numbers.txt", "7\n8\n9\n")
    write(
        "mine.py",
        """
        NUMBERS, LOG = open("numbers.txt"), open("log.txt", "a")
        def run(n):
            print(n, file=LOG)
            return int(NUMBERS.readline())
        """,
    )
    lab.run("sweep", "function=mine.run", "n=1,2,3", ONE_WORKER)
    assert by(lab, "n") == {n: {"value": 7} for n in (1, 2, 3)}
    assert (lab.path / "log.txt").read_text().split() == ["1", "2", "3"]


def test_a_cells_idle_processes_end_with_it(lab, write):
    write(
        "mine.py",
        """
        import pathlib, subprocess, psutil
        def run(n):
            if n == 1:
                pathlib.Path("pid").write_text(str(subprocess.Popen(["sleep", "200"]).pid))
                return 1
            try:
                child = psutil.Process(int(pathlib.Path("pid").read_text()))
                while child.status() != psutil.STATUS_ZOMBIE:
                    pass
            except psutil.NoSuchProcess:
                pass
            return 2
        """,
    )
    lab.run("sweep", "function=mine.run", "n=1,2", ONE_WORKER, timeout=60)
    assert lab.counts() == {"done": 2}
