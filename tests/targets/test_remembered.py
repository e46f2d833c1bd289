"""A target is standardised on a large sample once, and later cells get the same bits."""

from dataclasses import dataclass

import pytest
import torch

from hierfeat import Problem
from hierfeat.targets import Target, base
from hierfeat.targets.remembered import MomentNotes

outside = {"scale": 1.0}  # stands for a file that a target reads


@dataclass(frozen=True)
class Wave(Target):
    kind: str = "fixed"

    def build(self, d, data, rng):
        scale = rng.uniform(1, 2) if self.kind == "seeded" else outside["scale"]
        noise = {
            "torch": lambda n: torch.randn(n),
            "rng": lambda n: torch.as_tensor(rng.standard_normal(n)),
        }.get(self.kind, torch.zeros)
        return (lambda x: x[:, :1]), (lambda z: torch.cos(scale * z[:, 0]) + noise(len(z)))


@pytest.fixture
def samples(monkeypatch):
    """Has an entry for each time that the large sample is taken."""
    sample, calls = base._sampled, []
    monkeypatch.setattr(base, "STANDARDISING_SAMPLES", 2**15)
    monkeypatch.setattr(base, "_sampled", lambda *a: calls.append(a) or sample(*a))
    return calls


def labels(folder, kind="fixed", seed=0):
    torch.manual_seed(0)
    notes = folder and MomentNotes(folder, "wave")
    return Problem(d=4, target=Wave(kind), seed=seed, moment_notes=notes).training().take(9)[1]


@pytest.mark.parametrize(("kind", "times"), [("fixed", 1), ("seeded", 2), ("torch", 4), ("rng", 4)])
def test_it_is_sampled_once_for_each_function(tmp_path, samples, kind, times):
    seeds = (0, 1, 0, 1)
    found = [labels(tmp_path, kind, seed) for seed in seeds]
    assert len(samples) == times
    assert all(map(torch.equal, found, (labels(None, kind, seed) for seed in seeds)))


def test_a_change_that_no_config_shows_is_noticed(tmp_path, samples, monkeypatch):
    labels(tmp_path)
    monkeypatch.setitem(outside, "scale", 2.0)
    assert torch.equal(labels(tmp_path), labels(None))


@pytest.mark.parametrize("damage", ["", "[1]", "3", "[null, 1]"])
def test_a_damaged_note_is_made_again(tmp_path, samples, damage):
    expected = labels(tmp_path)
    (note,) = tmp_path.iterdir()
    note.write_text(damage)
    assert torch.equal(labels(tmp_path), expected) and torch.equal(labels(tmp_path), expected)
    assert len(samples) == 2


COUNTED = """
import torch
from hierfeat.targets import Target

class Counted(Target):
    def build(self, d, data, rng):
        def link(z):
            with open("calls.log", "a") as log:
                log.write(".")
            return torch.cos(z[:, 0])
        return (lambda x: x[:, :1]), link
"""


@pytest.mark.slow
def test_the_forks_of_a_sweep_share_it(cli, tmp_path):
    (tmp_path / "mine/target").mkdir(parents=True)
    (tmp_path / "mine/counted.py").write_text(COUNTED)
    (tmp_path / "mine/target/counted.yaml").write_text("_target_: counted.Counted")
    keys = "target=counted trainer=ntk d=4 n=16,32 seed=0,1,2 n_test=64 cluster.workers=1"
    for summary in ("6 to run", "0 to run"):
        result = cli("sweep", "--config-dir", "mine", *keys.split())
        assert result.returncode == 0 and summary in result.stderr, result.stderr
    assert 256 < len((tmp_path / "calls.log").read_text()) < 2 * 256
