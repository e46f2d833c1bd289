import math
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_functions import sparse

from hierfeat import InputError, sweep
from hierfeat.cells.cell import Cell
from hierfeat.cells.host.machine import BASE_MEMORY
from hierfeat.cli.main import main
from hierfeat.sweeps.backends.local import Local
from hierfeat.sweeps.planning.cluster import LocalCluster, SlurmCluster
from hierfeat.sweeps.planning.definition import read_sweep
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.planning.packing import curve_seconds, pack
from hierfeat.sweeps.planning.request import named_sweeps
from hierfeat.sweeps.planning.stopping import StoppingRule
from hierfeat.sweeps.sweep import sweep_cells

LADDER = "ladder(target.r*d,4*target.r*d,3)"
FILE = """
description: Two blocks
d: [8, 12]
seed: range(2)
stop: {threshold: 0.3}
cluster.timeout_min: {8: 5, 16: 10*d}
blocks:
  - trainer: layerwise
    network: {m1: [32, 64]}
    n: ladder(d**2, d**4, 3)
  - trainer: random_features
    d: 8
    n: [1e3, 4*d**2]
    stop.threshold: null
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.yaml").write_text(FILE)


def test_a_ladder_is_geometric_for_each_d():
    cells = sweep_cells(None, ["d=8,12", "n=ladder(d**2,d**4,5),7*(d+2)"])
    assert [cell.n for cell in cells if cell.d == 8] == [64, 70, 181, 512, 1448, 4096]
    assert [cell.n for cell in cells if cell.d == 12] == [98, 144, 499, 1728, 5986, 20736]


def test_a_finer_ladder_keeps_the_rungs_of_a_coarser_one():
    coarse, fine = ({c.id for c in sweep_cells(None, [f"n=ladder(D,d**4,{p})"])} for p in (7, 13))
    assert len(coarse) == 7 and coarse < fine


def test_blocks_pair_settings_and_have_their_own_rules():
    curves = read_sweep("mine.yaml", [], []).curves
    found = {(c.trainer, c.d, tuple(cell.n for cell in c.cells), c.rule) for c in curves}
    rule = StoppingRule("test_mse", 0.3)
    assert found == {
        ("layerwise", 8, (64, 512, 4096), rule),
        ("layerwise", 12, (144, 1728, 20736), rule),
        ("random_features", 8, (256, 1000), None),
    }
    assert len(curves) == 2 * 2 * 2 + 2


def test_the_command_line_wins_over_every_block():
    cells = sweep_cells("mine.yaml", ["d=16", "+seed=7", "n=512"])
    assert {(cell.d, cell.n, cell.seed) for cell in cells} == {(16, 512, 7)}


def test_points_that_are_one_cell_are_run_once():
    assert len(sweep_cells(None, ["d=8", "n=256,4*d**2", "seed=0,0"])) == 1


def test_an_overlap_rises_and_an_error_falls():
    (curve,) = read_sweep(None, ["stop.metric=subspace_overlap", "stop.threshold=0.9"], []).curves
    assert curve.rule.rungs_needed([0.1, 0.95, 0.2, 0.95, 0.96, 0.97]) == 5
    assert StoppingRule("test_mse", 0.3).rungs_needed([1, 0.2, None, 0.2, 0.31]) is None


@given(st.lists(st.none() | st.floats(0, 1)), st.lists(st.none() | st.floats(0, 1)))
def test_rungs_above_the_stop_cannot_move_it(values, more):
    rule = StoppingRule("test_mse", 0.5)
    stop = rule.rungs_needed(values)
    if stop is None:
        assert (rule.rungs_needed(values + more) or len(values) + 1) > len(values)
    else:
        assert rule.rungs_needed(values[:stop] + more) == stop


@pytest.mark.parametrize(
    "name", [x if x == "demo" else pytest.param(x, marks=pytest.mark.slow) for x in named_sweeps()]
)
def test_every_named_sweep_is_valid(name):
    assert len(sweep_cells(name)) > 1


def test_every_named_sweep_is_listed(capsys):
    assert main(["sweep", "--list"]) == 0
    listed = capsys.readouterr().out
    for name, summary in named_sweeps().items():
        assert summary and summary in listed, name


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("d=abc", "d=abc"),
        ("d=abc n=ladder(d,d**2,3)", "d=abc"),
        ("d=8,10", "10"),
        ("n=0", "n=0"),
        ("n=12.5", "n=12.5"),
        ("+network.m11=4", "network.m11"),
        ("n=ladder(d,d**2)", "ladder(FIRST, LAST, POINTS)"),
        ("n=ladder(d**3,d,4)", "from 4096 to 16"),
        ("n=ladder(1,d,999999999999)", "100,000"),
        ("seed=range(100000) noise=range(100000) d=range(100000)", "100,000"),
        ("d=8 d=12", "twice"),
        ("nosuch", "nosuch"),
        ("d=8 mine.yaml", "comes first"),
        ("device=cuda", "device=cuda"),
        ("device=gpu cluster=slurm", "device=gpu"),
        ("device=cuda cluster=slurm", "cluster.gpus"),
        ("store=a,b", "store"),
        ("store=", "store"),
        ("store=mine.yaml/sub", "store="),
        ("d=4096 network.m1=1000000 network.m2=1000000", "GB"),
        ("d=256 cluster=slurm cluster.mem_gb=1 n_test=1000000", "cluster.mem_gb"),
        ("stop.metric=test_mse", "stop.threshold"),
        ("stop.metric=tset_mse stop.threshold=1", "tset_mse"),
        ("stop.threshold=low", "stop.threshold"),
        ("stop.treshold=1", "stop.treshold"),
        ("cluster=pbs", "cluster=pbs"),
        ("cluster.partition=gpu", "cluster=slurm"),
        ("cluster.workers=0", "cluster.workers"),
        ("cluster=slurm cluster.partiton=gpu", "cluster.partition"),
        ("cluster=slurm cluster.timeout_min=soon", "cluster.timeout_min"),
        ("cluster=slurm cluster.sbatch.ntasks=4", "cluster.cpus"),
        ("cluster=slurm cluster.mem_gb=4 cluster.mem_per_gpu=8G", "memory"),
        ("mine.yaml cluster=slurm d=32", "d=32"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(arguments, named, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")  # so that no mistake here can reach a real sbatch
    assert main(["sweep", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert named in err and len(err.splitlines()) <= 2 and not out
    assert [path.name for path in tmp_path.iterdir()] == ["mine.yaml"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("d: [8", "can't be read"),
        ("d: 8\nd: 12", "duplicate"),
        ("- d", "no settings"),
        ("", "no settings"),
        ("d: []", "d has no values"),
        ("blocks: {d: 8}", "blocks"),
        ("blocks: [{store: x}]", "store"),
        ("network.m1: 8\nnetwork: {m1: 16}", "network.m1"),
        ("format: 2\nd: 8", "newer"),
    ],
)
def test_a_bad_file_is_named(text, named, tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text(text)
    assert main(["sweep", "mine.yaml", "--dry-run"]) == 2
    assert named in capsys.readouterr().err


def test_a_dry_run_shows_the_jobs_without_torch_or_a_store(tmp_path):
    script = (
        "import sys; from hierfeat.cli.main import main;"
        "main(['sweep', 'mine.yaml', 'cluster=slurm', 'cluster.mem_gb=auto', '--dry-run']);"
        "import hierfeat.sweeps.execution.job, hierfeat.sweeps.backends.submit;"
        "assert 'torch' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "28 cells: 0 done, up to 28 to run." in result.stdout
    assert "1 job: d=8 timeout_min=5 mem_gb=2" in result.stdout
    assert "1 job: d=12 timeout_min=120 mem_gb=2" in result.stdout
    assert not (tmp_path / "results").exists()


def test_the_files_in_the_docs_work_together(tmp_path, capsys):
    (tmp_path / "site/cluster").mkdir(parents=True)
    for page, path in [("sweeps.md", "mine.yaml"), ("cluster.md", "site/cluster/mysite.yaml")]:
        text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
        (tmp_path / path).write_text(text.partition("```yaml")[2].partition("```")[0])
    assert main(["sweep", "mine.yaml", "--config-dir", "site", "cluster=mysite", "--dry-run"]) == 0
    assert "d=16 timeout_min=94" in capsys.readouterr().out


def test_a_site_file_lies_under_the_command_line(tmp_path):
    (tmp_path / "site/cluster").mkdir(parents=True)
    (tmp_path / "site/cluster/ours.yaml").write_text(
        "defaults: [slurm]\npartition: gpu\nqos: long\nsbatch: {mail-type: FAIL, exclusive: true}"
    )
    typed = ["cluster.partition=a,b", "cluster.sbatch.exclusive=false", "cluster.gpus={8:0,99:2}"]
    cluster = read_sweep(None, ["cluster=ours", *typed], ["site"]).cluster
    assert cluster.options() == {"partition": "a,b", "qos": "long", "mail-type": "FAIL"}
    assert [cluster.at("gpus", d) for d in (4, 8, 9)] == [None, None, 2]


@pytest.mark.parametrize(
    ("cores", "gpus", "cluster", "expected"),
    [
        (8, "", LocalCluster(), (8, 1)),
        (64, "", LocalCluster(), (16, 4)),
        (8, "", LocalCluster(threads=4), (2, 4)),
        (8, "", LocalCluster(workers=3), (3, 2)),
        (8, "2,5", LocalCluster(), (2, 4)),
    ],
)
def test_the_pool_shares_the_cores(cores, gpus, cluster, expected, monkeypatch):
    monkeypatch.setattr("hierfeat.cells.host.machine.available_cores", lambda: cores)
    monkeypatch.setattr("hierfeat.cells.host.machine.available_memory", lambda: 1e12)
    monkeypatch.setattr("hierfeat.cells.host.machine._ask_gpus", lambda field: [])
    monkeypatch.setattr("hierfeat.cells.host.gpus.torch_has_gpu_support", lambda: True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert Local(read_sweep(None, ["seed=range(16)"], []), print, cluster).pool_size() == expected


def test_little_memory_means_fewer_workers_with_more_threads(monkeypatch):
    sweep = read_sweep(None, ["seed=range(16)"], [])
    each = sweep.curves[0].cells[0].memory + BASE_MEMORY
    monkeypatch.setattr("hierfeat.cells.host.machine.available_cores", lambda: 8)
    monkeypatch.setattr("hierfeat.cells.host.machine.available_memory", lambda: 2.5 * each)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert Local(sweep, print, LocalCluster()).pool_size() == (2, 4)


def curve(d, seed, flops):
    config = {"d": d, "n": 1, "seed": seed, "choices": {"trainer": "any"}}
    cell = Cell(config, flops=flops, metrics=["test_mse"])
    return Curve([cell], assigned=frozenset([cell.id]))


@given(
    st.lists(st.tuples(st.sampled_from([8, 16, 32]), st.floats(0, 1e15)), min_size=1, max_size=40),
    st.integers(1, 50),
    st.sampled_from([0, 10]),
)
def test_packing_keeps_each_curve_once_and_never_stints_it(shapes, max_jobs, pack_min):
    curves = [curve(d, seed, flops) for seed, (d, flops) in enumerate(shapes)]
    cluster = SlurmCluster(timeout_min="10*d", gpus={16: 0, 32: 1}, pack_min=pack_min)
    packs = pack(curves, cluster, max_jobs)
    assert len(packs) <= max_jobs and all(item.curves for item in packs)
    assert sorted(c.cells[0].seed for p in packs for c in p.curves) == list(range(len(curves)))
    for item in packs:
        assert all(item.resources.timeout_min >= 10 * c.d for c in item.curves)
        assert all(item.resources.gpus or c.d < 32 for c in item.curves)


def test_small_curves_share_jobs_of_even_length():
    curves = [curve(8, seed, 1e11 * (1 + seed % 7)) for seed in range(500)]
    loads = [sum(map(curve_seconds, item.curves)) for item in pack(curves, SlurmCluster(), 500)]
    assert len(loads) == 7 and max(loads) < 1.02 * min(loads)


def test_curves_of_unknown_cost_get_a_job_each():
    curves = [curve(8, seed, 0) for seed in range(5)]
    assert len(pack(curves, SlurmCluster(), 500)) == 5


@pytest.mark.parametrize(
    ("overrides", "mode", "expected"),
    [
        ([], "Default", (8, 2)),
        ([], "Exclusive_Process", (2, 8)),
        (["network.m1=10000"], "Default", (2, 8)),
    ],
)
def test_small_cells_share_a_gpu_that_allows_it(overrides, mode, expected, monkeypatch):
    answers = {"compute_mode": [mode] * 2, "memory.free": ["40960"] * 2}
    answers |= {"index": ["0", "1"], "uuid": ["GPU-a", "GPU-b"]}
    monkeypatch.setattr("hierfeat.cells.host.machine._ask_gpus", answers.get)
    monkeypatch.setattr("hierfeat.cells.host.machine.available_cores", lambda: 16)
    monkeypatch.setattr("hierfeat.cells.host.machine.available_memory", lambda: 1e12)
    monkeypatch.setattr("hierfeat.cells.host.gpus.torch_has_gpu_support", lambda: True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    sweep = read_sweep(None, ["seed=range(16)", *overrides], [])
    assert Local(sweep, print, LocalCluster()).pool_size() == expected


@pytest.mark.parametrize(
    ("keys", "cpus"),
    [
        ({}, None),
        ({"gpus": 2}, 8),
        ({"gres": "gpu:1"}, 4),
        ({"gpus": 1, "cpus": None}, None),
        ({"gpus": 1, "sbatch": {"cpus-per-gpu": 2}}, None),
    ],
)
def test_a_job_with_a_gpu_asks_for_the_cpus_that_feed_it(keys, cpus):
    assert SlurmCluster(**keys).at("cpus", 8) == cpus


def test_another_trainer_sets_aside_only_the_keys_of_the_files_own():
    written = {"trainer": "layerwise", "trainer.n2": 8, "trainer.lambda2": 0.5}
    (cell,) = read_sweep(written, ["trainer=random_features"], []).cells.values()
    assert cell.config["trainer"]["lambda2"] == 0.5
    with pytest.raises(InputError, match=r"trainer\.typo"):
        read_sweep(written | {"trainer.typo": 1}, ["trainer=random_features"], [])


def cell_ids(*words, source=None):
    return {cell.id for cell in sweep_cells(source, ["target=power_sum", "d=8", *words])}


def test_a_ladder_in_keys_has_the_cells_of_plain_numbers(tmp_path):
    one, two = cell_ids("target.r=1", "n=8,16,32"), cell_ids("target.r=2", "n=16,32,64")
    assert cell_ids("target.r=1,2", f"n={LADDER}") == one | two
    assert cell_ids("target.r=2", f"n={LADDER}") == two
    assert cell_ids("target.r=2", "n=target.r*d,32,4*target.r*d") == two
    (tmp_path / "mine.yaml").write_text(f"target.r: [1, 2]\nn: {LADDER}\n")
    assert cell_ids(source="mine.yaml") == one | two


def test_spare_rungs_follow_the_key():
    refined = cell_ids("target.r=1,2", f"n={LADDER}", "stop.threshold=0.3", "stop.refine=1")
    assert refined == cell_ids("target.r=1", "n=8,11,16,23,32") | cell_ids(
        "target.r=2", "n=16,23,32,45,64"
    )


def test_a_key_may_be_a_formula_in_d():
    cells = sweep_cells(None, ["d=8", "network.m1=4*d", "n=ladder(network.m1,2*network.m1,2)"])
    assert [cell.n for cell in cells] == [32, 64]


def test_a_ladder_uses_an_argument_from_python():
    ladder = "ladder(args.s*log(d),20*args.s*log(d),2)"
    table = sweep(sparse, d=100, args={"s": [2, 8]}, n=ladder, store="out", cluster={"workers": 1})
    expected = {(s, round(c * s * math.log(100))) for s in (2, 8) for c in (1, 20)}
    assert set(zip(table["args.s"], table.n, strict=True)) == expected


@pytest.mark.parametrize(
    ("n", "message"),
    [
        ("ladder(r*d,99,3)", "uses r, which the sweep doesn't set.\nDid you mean target.r"),
        ("ladder(taget.r,99,3)", "Did you mean target.r"),
        ("ladder(target.power,99,3)", "as in target.power=2,4"),
        ("ladder(target*d,99,3)", "'power_sum' is not a number"),
        ("ladder(d*log(target.r),99,3)", "out of range at d=8 target.r=1"),
        ("ladder(d/log(target.r),99,3)", "no value at d=8 target.r=1"),
        ("ladder(d*target.r,9,3)", "from 16 to 9 at d=8 target.r=2"),
    ],
)
def test_a_ladder_with_a_bad_key(n, message):
    with pytest.raises(InputError, match=message):
        cell_ids("target.r=1,2", f"n={n}")
