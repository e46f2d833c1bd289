import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

from hierfeat.store.records import Store
from hierfeat.sweeps.tracking.states import store_states


class Lab:
    """A user's folder, with the scripted trainer in it."""

    REAL = ("network.m1=32", "network.m2=inf", "n_test=512", "target.power=2")
    SCRIPTED = ("--config-dir", "plugin", "trainer=scripted", "n_test=512", "target.power=2")
    FUNCTION = ("--config-dir", "plugin", "function=scripted_function.run")

    def __init__(self, path, cli):
        self.path = path
        self.cli = cli
        self.processes = []
        shutil.copytree(Path(__file__).parent / "plugin", path / "plugin")

    def start(self, *arguments, **options):
        """Start a command in a new interpreter."""
        command = [sys.executable, "-m", "hierfeat", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.processes.append(subprocess.Popen(command, cwd=self.path, **pipes | options))
        return self.processes[-1]

    def finish(self, process, status=0):
        stdout, stderr = process.communicate(timeout=300)
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def run(self, *arguments, status=0, **options):
        """Run a command to its end, as `cli` does, and check its exit status."""
        result = self.cli(*arguments, **{"cwd": self.path, "timeout": 300} | options)
        assert result.returncode == status, result.stderr
        return result

    def wrap(self, monkeypatch, command, script):
        """Put a shell script in place of a command. $REAL is the command itself."""
        (folder := self.path / "bin").mkdir(exist_ok=True)
        real = shutil.which(command, path=os.defpath)
        (folder / command).write_text(f"#!/bin/bash\nREAL={real}\nLAB='{self.path}'\n{script}\n")
        (folder / command).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def processes_left(self):
        """Those that were started in its folder."""
        found = psutil.process_iter(["cwd", "status", "cmdline"])
        here = [p for p in found if p.info["cwd"] == str(self.path) and p.pid != os.getpid()]
        return [p.info["cmdline"] for p in here if p.info["status"] != psutil.STATUS_ZOMBIE]

    def calls(self):
        path = self.path / "calls.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def counts(self, store="results"):
        states, _ = store_states(Store(self.path / store), lambda error: None)
        return dict(Counter(item.state for item in states))

    def records(self, store="results"):
        return list(Store(self.path / store).records(lambda error: pytest.fail(str(error))))

    def results(self, store="results"):
        return {r.id: (r.config, r.metrics, r.tuned) for r in self.records(store)}

    def wait_for(self, condition):
        deadline = time.monotonic() + 240
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.1)


@pytest.fixture
def lab(tmp_path, monkeypatch, cli):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    lab = Lab(tmp_path, cli)
    yield lab
    (tmp_path / "gate").touch()
    for process in lab.processes:
        process.kill()
        process.wait()


@pytest.fixture
def write(lab, monkeypatch):
    """Work in the lab's folder, and write files there."""
    monkeypatch.chdir(lab.path)

    def write(name, text):
        (lab.path / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.path / name).write_text(textwrap.dedent(text))

    return write
