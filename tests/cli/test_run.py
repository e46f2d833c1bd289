import json

import numpy as np
import pytest

from hierfeat.cells.host.machine import visible_gpus
from hierfeat.cli.main import main
from hierfeat.store.records import Store

SMALL = ["d=8", "n=256", "network.m1=32", "n_test=512"]
BAD = [
    ("d=abc", "d=abc"),
    ("d=10", "multiple of 4"),
    ("network.m1=33", "network.m1=34"),
    ("n=0", "n=0"),
    ("n=1", "n=1"),
    ("n=12.5", "n=12.5"),
    ("noise=-1", "noise=-1"),
    ("noise=nan", "noise=nan"),
    ("seed=true", "seed=True"),
    ("dtype=half", "float32 or float64"),
    ("sede=1", "Did you mean seed?"),
    ("+sede=1", "Did you mean seed?"),
    ("trainer.eta=1", "trainer.eta"),
    ("+trainer.lamda2=1", "trainer.lambda2"),
    ("m1=64", "network.m1"),
    ("trainer=ntkk", "ntk_predicted"),
    ("~seed=0", "deletes"),
    ("d", "KEY=VALUE"),
    ("target=polynomial target.link=sin(z1)", "not a polynomial"),
    ("target=polynomial target.link=3", "constant"),
    ("target=polynomial target.link=z1-z1", "constant"),
    ("target=polynomial target.link=z4 target.r=3", "target.r=4"),
    ("target.features=dependent.npy", "linearly dependent"),
    ("target.features=dependent.npy d=8", "shape"),
    ("target.features=missing.npy", "missing.npy"),
    ("target.features=random target.r=200", "target.r=200"),
    ("target=ball data=sphere", "constant"),
    ("trainer=ntk_predicted data=gaussian", "data=sphere"),
    ("trainer=end_to_end network.m2=inf", "network.m2=inf"),
    ("activation=relu network.m2=inf", "network.m2=inf"),
    ("network=two_layer", "trainer=layerwise needs"),
    ("activation.coefficients=[1,1]", "no inner activation"),
    ("trainer.transfer_link=z5", "trainer.transfer_link"),
    ("trainer=ntk trainer.degree=8", "trainer.kernel=polynomial"),
    ("trainer=two_layer_step trainer.weight_decay=20", "diverges"),
    ("store=null", "store"),
    ("trainer.T=5", "trainer.solver=gd"),
    ("trainer=refined target=ball", "trainer.degree"),
    ("network.m1=2000000", "GB of memory"),
    ("d=2048 network.m2=inf", "GB of memory"),
    ("device=tpu", "device=tpu"),
    pytest.param(
        "device=cuda",
        "device=cpu",
        marks=pytest.mark.skipif(bool(visible_gpus()), reason="has a GPU"),
    ),
]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", ["run", "sweep"])
@pytest.mark.parametrize(("arguments", "named"), BAD)
def test_bad_input_gets_two_lines_and_leaves_nothing(tmp_path, capsys, command, arguments, named):
    first, second = np.random.default_rng(0).standard_normal((2, 16, 16))
    np.save("dependent.npy", [first, second, first.T - 2 * second + np.eye(16)])
    assert main([command, "n_test=999", *arguments.split()]) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.startswith("error: ")
    assert named in output.err
    assert len(output.err.splitlines()) <= 2
    assert [path.name for path in tmp_path.iterdir()] == ["dependent.npy"]


@pytest.mark.slow
def test_a_run_prints_its_result_stores_it_and_is_not_repeated(cli, tmp_path):
    first, second = (cli("run", *SMALL, "n=(d+2)*30") for _ in range(2))
    assert (first.returncode, first.stderr) == (0, "")
    assert second.stdout == first.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["results"]
    (record,) = Store(tmp_path / "results").records(pytest.fail)
    assert json.loads(first.stdout)["test_mse"] == record.metrics["test_mse"]
    assert record.config["n"] == 300
    assert {"torch", "hierfeat"} <= record.provenance["versions"].keys()


@pytest.mark.slow
def test_it_is_a_hydra_app(cli, tmp_path):
    shown = cli("run", "trainer=ntk", "--cfg", "job")
    assert "depth: 3" in shown.stdout
    assert not list(tmp_path.iterdir())
    assert len(cli("run", "-m", *SMALL, "seed=0,1").stdout.splitlines()) == 2


def test_another_primary_config_is_refused(capsys):
    assert main(["run", "--config-name", "mine"]) == 2
    assert "--config-dir" in capsys.readouterr().err


def test_a_run_that_diverges_is_recorded_with_a_warning(cli, tmp_path):
    result = cli("run", *SMALL, "trainer.solver=gd", "trainer.eta2=1e9")
    assert result.returncode == 0
    assert "diverges" in result.stderr
    assert "Traceback" not in result.stderr
    store = Store(tmp_path / "results")
    assert [record.diverged for record in store.records(pytest.fail)] == [True]
    assert not list(store.failures(pytest.fail))
