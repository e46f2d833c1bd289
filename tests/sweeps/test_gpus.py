"""A machine with GPUs, by way of a fake nvidia-smi and stand-ins for torch's CUDA calls."""

import os
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from pretend_gpu import PretendGpu

from hierfeat.cells.code.live import name_for_workers
from hierfeat.cells.experiments import function, learning
from hierfeat.cells.host import gpus, machine, torch_defaults
from hierfeat.cells.host.generators import seeded
from hierfeat.cli.main import main
from hierfeat.errors import InputError
from hierfeat.store.provenance import provenance
from hierfeat.store.records import Store
from hierfeat.sweeps.backends.local import Local
from hierfeat.sweeps.planning.definition import read_sweep
from hierfeat.sweeps.sweep import sweep_cells

# Two cards of 40 GB, of which another program fills the second.
NVIDIA_SMI = r"""case $1 in
*=index) printf '0\n1\n';; *=uuid) printf 'GPU-a\nGPU-b\n';;
*=compute_mode) printf 'Default\nDefault\n';;
*=memory.total) printf '40960\n40960\n';; *=memory.free) printf '40000\n4000\n';;
esac"""


@pytest.fixture(autouse=True)
def cards(lab, write, monkeypatch):
    lab.wrap(monkeypatch, "nvidia-smi", NVIDIA_SMI)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(machine, "available_cores", lambda: 8)
    monkeypatch.setattr(machine, "available_memory", lambda: 16e9)
    monkeypatch.setattr(gpus, "torch_has_gpu_support", lambda: True)
    monkeypatch.setattr(gpus, "_gpus", machine.visible_gpus)


def local(*words):
    sweep = read_sweep(None, list(words), [])
    return Local(sweep, print, sweep.cluster)


@pytest.mark.parametrize(
    ("source", "cuda_build", "workers"),
    [
        ("def run(seed): return 1  # no torch here", True, 8),
        ("def run(seed):\n    import numpy, torch.nn", True, 1),
        ("def run(seed):\n    from torch import cuda", False, 8),
        ("def run(seed, device): return 1", True, 1),
        ("def run(seed, device): return 1", False, 8),
        ("def run(seed):\n    import jax.numpy as jnp", False, 1),
        ("def run(seed):\n    from numba import cuda", False, 1),
        ("def run(seed):\n    from numba import njit", True, 8),
    ],
)
def test_only_code_that_can_use_a_gpu_waits_for_one(
    write, monkeypatch, source, cuda_build, workers
):
    monkeypatch.setattr(gpus, "torch_has_gpu_support", lambda: cuda_build)
    write("mine.py", source)
    assert local("function=mine.run", "seed=range(8)").pool_size()[0] == workers
    assert local("function=mine.run", "seed=range(8)", "device=cuda").pool_size()[0] == 1


def test_a_library_that_needs_torch_can_use_a_gpu(write, monkeypatch, tmp_path):
    for name, needs in ("deep_lib", "torch>=2"), ("flat_lib", 'torch; extra == "gpu"'):
        write(f"site/{name}-1.dist-info/METADATA", f"Name: {name}\nRequires-Dist: {needs}")
        write(f"with_{name}.py", f"def run(seed):\n    import {name}")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert local("function=with_deep_lib.run", "seed=range(8)").pool_size()[0] == 1
    assert local("function=with_flat_lib.run", "seed=range(8)").pool_size()[0] == 8


@pytest.mark.parametrize(
    ("source", "can"),
    [
        ("import torch\ndef run(seed): return torch.ones(1).cuda()", True),
        ("from torch.nn import Linear\ndef run(seed): return Linear(1, 1).cuda()", True),
        ("import torch\nW = torch.ones(1)\ndef run(seed): return W.cuda()", True),
        ("import torch, numpy\ndef run(seed): return numpy.sqrt(seed)", False),
    ],
)
def test_a_notebooks_function_is_judged_by_what_it_uses(source, can, tmp_path):
    exec(source, notebook := {"__name__": "__main__"})
    name, _ = name_for_workers(notebook["run"], tmp_path)
    (cell,) = sweep_cells(None, [f"function={name}"])
    assert cell.cpu_only != can


@pytest.mark.parametrize(
    ("words", "workers"),
    [
        ("trainer=ntk", 4),
        ("trainer=ntk_predicted", 8),
        ("trainer=online_sgd target=single_index", 8),  # one neuron steps in numpy
        ("trainer=online_sgd target=single_index network=slim", 4),
    ],
)
def test_a_trainer_that_computes_on_the_host_gets_every_core(words, workers, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert local(*words.split(), "n=64", "seed=range(8)").pool_size()[0] == workers


def test_torchs_build_is_read_from_its_files(monkeypatch):
    monkeypatch.undo()
    assert gpus.torch_has_gpu_support() == torch.backends.cuda.is_built()


@pytest.mark.slow
@pytest.mark.parametrize(("words", "seen"), [((), "0"), (("device=cuda",), "1")])
def test_the_gpu_is_hidden_from_a_pure_function(lab, write, words, seen):
    write("mine.py", "import os\ndef run(seed): return len(os.environ['CUDA_VISIBLE_DEVICES'])")
    lab.run("sweep", "function=mine.run", *words)
    (record,) = lab.records()
    assert record.metrics == {"value": int(seen)}
    assert record.provenance["device"] == ("cuda" if words else "cpu")


def test_a_command_plans_without_the_gpu_and_a_notebook_keeps_it(write, capsys):
    write(
        "mine.py", "import os\nprint('sees', [os.environ['CUDA_VISIBLE_DEVICES']])\nrun = lambda: 1"
    )
    assert main(["sweep", "function=mine.run", "--dry-run"]) == 0
    assert "sees ['']" in capsys.readouterr().err
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"
    assert main(["sweep", "function=mine.run", "device=cuda", "--dry-run"]) == 0
    assert "sees ['0']" in capsys.readouterr().err
    sweep_cells(None, ["function=mine.run"])
    assert "sees ['0']" in capsys.readouterr().err


def test_a_torch_that_cannot_use_the_gpu_is_not_passed_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert gpus.device_for_function("auto", can_use=True, is_passed=True) == "cpu"
    with pytest.raises(InputError, match="can't use the GPU"):
        gpus.device_for_function("cuda", can_use=True, is_passed=True)


def test_memory_is_checked_against_where_the_cell_will_run(lab, monkeypatch):
    (cell,) = sweep_cells(None, [])
    local().check([replace(cell, memory=30e9)])
    with pytest.raises(InputError, match=r"there is 42\.9 GB"):
        local().check([replace(cell, memory=50e9)])
    with pytest.raises(InputError, match=r"there is 16\.0 GB"):
        local().check([replace(cell, memory=30e9, cpu_only=True)])
    lab.wrap(monkeypatch, "nvidia-smi", "exit 9")
    with pytest.raises(InputError, match=r"there is 16\.0 GB"):
        local().check([replace(cell, memory=30e9)])


@pytest.mark.parametrize(("visible", "workers"), [("0", 4), ("GPU-a", 4), ("1", 1), ("MIG-c", 1)])
def test_cells_share_only_the_memory_that_is_free(monkeypatch, visible, workers):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert machine.gpu_workers(sweep_cells(None, []), 1, 8) == workers


@pytest.mark.parametrize("kind", [function, learning])
def test_cuda_starts_before_the_clock(kind, write, monkeypatch, tmp_path):
    write("timed.py", "def run(device): return float(device == 'cuda')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "timed", raising=False)
    words = ["function=timed.run"] if kind is function else ["trainer=ntk", "d=4", "n=8"]
    cells = sweep_cells(None, words)
    answers = {"is_available": True, "get_device_name": "card", "max_memory_allocated": 0}
    answers["reset_peak_memory_stats"] = None
    answers["get_device_properties"] = SimpleNamespace(total_memory=1e11)
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    with torch_defaults.initial(), PretendGpu() as gpu:

        def clock():
            """The device's first answer takes an hour."""
            return 3600.0 * bool(gpu.counts["synchronisations"])

        monkeypatch.setattr("time.perf_counter", clock)
        record = next(kind.run_cells(cells, Store(tmp_path), "auto"))
    assert clock() == 3600 and record.seconds == 0


@pytest.mark.parametrize("switch", ["cudnn", "cudnn.conv", "cudnn.rnn", "cuda.matmul"])
def test_tf32_is_recorded_and_switched_off_in_every_kind_of_layer(switch, monkeypatch):
    if not hasattr(torch.backends, "fp32_precision") and switch != "cudnn":
        pytest.skip("needs torch 2.9")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    on = (
        {"cudnn.allow_tf32": "True"}
        if switch == "cudnn"
        else {f"{switch}.fp32_precision": "'tf32'"}
    )
    with torch_defaults.initial():
        assert provenance("cuda")["tf32"] is True  # torch's default
        torch_defaults.switch_off_tf32()
        assert provenance("cuda")["tf32"] is False
        assert torch.backends.cudnn.allow_tf32 is False
        torch_defaults.apply(on)
        assert provenance("cuda")["tf32"] is True


@pytest.mark.parametrize("running", [True, False])
def test_seeding_gives_back_the_callers_cuda_generator(running, monkeypatch):
    card = torch.Generator()
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: running)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", card.manual_seed)
    monkeypatch.setattr(torch.cuda, "set_rng_state_all", lambda states: card.set_state(*states))
    monkeypatch.setattr(
        torch.cuda,
        "get_rng_state_all",
        lambda: [card.get_state()] if running else pytest.fail("this would start CUDA"),
    )
    torch.manual_seed(5)
    if running:
        torch.rand(3, generator=card)
    before = card.get_state()
    with seeded(7):
        assert card.initial_seed() == 7
    assert torch.equal(card.get_state(), before)
