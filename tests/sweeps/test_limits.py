"""The machine's limits, and input that is past ours."""

import io
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from hierfeat.cells.experiments.learning import build
from hierfeat.cells.host import machine
from hierfeat.problems import setup
from hierfeat.targets.exact import spiked_cubic_moments

ROOT = Path(__file__).parents[2]


def two_gigabytes():
    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)


def five_seconds_and_two_gigabytes():
    two_gigabytes()
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


@pytest.mark.parametrize(
    ("line", "files", "cores"),
    [
        ("0::/box", {"box/cpu.max": "300000 100000", "cpu.max": "max 100000"}, 3),
        ("0::/box/inner", {"box/cpu.max": "50000 100000"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_cpu_quota(tmp_path, monkeypatch, line, files, cores):
    for name, text in (files | {"membership": line}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64), raising=False)
    assert machine.available_cores() == cores


def test_omp_num_threads_and_ulimit(lab, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert "1 worker of 1 thread" in lab.run("sweep", "d=8", "--dry-run").stdout
    result = lab.run("sweep", "network.m1=10000", status=2, preexec_fn=two_gigabytes)
    assert "there is 2.0 GB" in result.stderr


def test_a_narrow_network_in_a_high_dimension_is_small(cell, run):
    settings = "d=512 n=256 network=narrow n_test=1024"
    assert cell(settings).memory < 1e9
    assert 0.5 < run(settings)["test_mse"] < 2


def test_the_inner_layer_as_written_gives_the_compact_ones_result(run, monkeypatch):
    settings = "d=12 n=2048 network.m1=64 network.m2=64 n_test=1024 dtype=float64"
    compact = run(settings)
    monkeypatch.setattr(setup, "LARGEST_COMPACT", 0)
    written = run(f"{settings} trainer.eta1={compact['eta1']}")  # auto would be from a sample
    assert (compact["path"], written["path"]) == ("moment", "streamed")
    assert written["test_mse"] == pytest.approx(compact["test_mse"], rel=1e-6)


def test_a_cubic_target_on_spiked_data_runs_and_is_standardised_exactly(cell, run):
    assert run("target=cubic data=spiked trainer=ntk n=64")["test_mse"] > 0
    problem, _ = build(cell("target=cubic target.link=z1+z2/2 data=spiked data.spike=2 d=8"))
    f = problem.function  # a sample serves this one
    mean, square = spiked_cubic_moments(f.features, f.link, 8, problem.data)
    assert (mean, square) == pytest.approx((f.mean, f.std**2), rel=0.03, abs=0.01)


def lying_array():
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**3, 10**3)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + bytes(64)


LAUGHS = "a0: &a0 [1, 2]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(15)
)
CHAIN = "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {{x: *a{i}}}\n" for i in range(2000))
FILES = {
    "deep": ("d: " + "[" * 900 + "]" * 900, "nested more than 20"),
    "deeper than the parser goes": ("d: " + "[" * 50_000 + "]" * 50_000, "nest"),
    "deep by aliases": (CHAIN, "nested more than 20"),
    "recursive": ("d: &x [*x]", "contains itself"),
    "aliases": (LAUGHS, "more than 110,000 values"),
    "half a million seeds": (f"seed: {list(range(500_000))}", "larger than 1 MB"),
    "too many cells": (f"d: [4, 8]\nseed: {list(range(100_000))}", "200,000 cells"),
    "many ranges": (f"seed: {['range(900000)'] * 1000}", "values"),
    "lying array": ("target.features: lying.npy", "cut short"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_input_past_a_limit_is_refused_quickly_and_in_little_memory(lab, monkeypatch, name):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (lab.path / "sweep.yaml").write_text(FILES[name][0])
    (lab.path / "lying.npy").write_bytes(lying_array())
    result = lab.run("sweep", "sweep.yaml", status=2, preexec_fn=five_seconds_and_two_gigabytes)
    assert FILES[name][1] in result.stderr


def test_make_replaces_another_interpreters_environment_and_goes_on_without_the_pin(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("old", "new"):  # interpreters whose pip knows no pinned torch
        (tmp_path / name).write_text(
            f"""#!/bin/sh
            [ "$1" = -m ] || {{ echo "$PWD/{name}"; exit; }}
            rm -rf .venv; mkdir -p .venv/bin; echo {name} >>built
            printf '#!/bin/sh\\n[ "$2" != --constraint ]' >.venv/bin/pip; chmod +x .venv/bin/pip
            """
        )
        (tmp_path / name).chmod(0o755)
    for name in ("old", "old", "new"):
        command = ["make", ".venv/.installed", f"PYTHON=./{name}"]
        output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert (tmp_path / "built").read_text() == "old\nnew\n"
    assert "3 GB" in output
    assert "pip will choose another" in output
