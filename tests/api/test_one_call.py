"""A task and a model as live objects in a notebook, and by name from the shell."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager

EXAMPLE = Path(__file__).parents[2] / "examples/tokens.py"
TRAINERS = ["end_to_end", "linearized", "ntk"]
GUIDE = (EXAMPLE.parents[1] / "docs/networks.md").read_text()
# The manual's first example, with the task and the model defined in the notebook.
CALL = re.sub("from examples.*", "", re.findall("```python\n(.*?)```", GUIDE, re.S)[0])


@pytest.mark.slow
def test_the_call_in_a_notebook_kernel(tmp_path, monkeypatch):
    spec = {"argv": [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]}
    (tmp_path / "kernels/ours").mkdir(parents=True)
    (tmp_path / "kernels/ours/kernel.json").write_text(json.dumps(spec))
    for name in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    manager, printed = KernelManager(kernel_name="ours"), []
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=200)
        for cell in (EXAMPLE.read_text(), CALL):
            reply = client.execute_interactive(cell, output_hook=printed.append, timeout=900)
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    streams = (message["content"] for message in printed)
    ks = json.loads("".join(x["text"] for x in streams if x.get("name") == "stdout"))
    assert len(ks) == 3
    assert all(0.5 < k < 2 for k in ks)  # each of the d tokens must be seen


@pytest.mark.slow
def test_live_objects_give_what_their_names_give_from_the_shell(script, cli, tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "mine.py")
    (live, edited, kept, predicted, labels) = script(
        EXAMPLE.read_text()
        + f"""
def errors(**keywords):
    table = hierfeat.sweep(
        {{"trainer.max_steps": 30}}, task=tokens, model=Attention, model_args={{"width": 4}},
        trainer={TRAINERS}, lr=0.05, d=6, n=40, n_test=64, store="live", keep="weights", **keywords
    )
    return dict(zip(table.trainer, table.test_mse))

live = errors(optimizer=torch.optim.Adam, loss=lambda p, y: nn.functional.cross_entropy(p, y))
run = hierfeat.load("live", trainer="end_to_end")
assert run.evaluate()["test_mse"] == live["end_to_end"]
edited = errors(optimizer=torch.optim.Adam, loss=nn.CrossEntropyLoss(label_smoothing=0.5))
x, y = tokens(6, 104, 0)
predicted = hierfeat.load("live", trainer="ntk")(x)
kept = len(list(pathlib.Path("live").glob("weights/*/*")))
show(live, edited, kept, predicted.tolist(), y.tolist())
"""
    )
    assert kept == 4
    assert edited["end_to_end"] != live["end_to_end"]
    assert predicted == labels
    keys = "task=mine.tokens trainer.model=mine.Attention trainer.model_args.width=4 d=6 n=40"
    keys += " n_test=64 trainer.lr=0.05 trainer.max_steps=30 trainer.optimizer=torch.optim.Adam"
    ran = cli("run", "-m", *keys.split(), f"trainer={','.join(TRAINERS)}")
    assert ran.returncode == 0, ran.stderr
    rows = map(json.loads, ran.stdout.splitlines())
    assert {row["trainer"]: row["test_mse"] for row in rows} == pytest.approx(live, rel=1e-4)
    assert cli("verify", "live").returncode == 0
