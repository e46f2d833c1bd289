import textwrap
from pathlib import Path

import pytest

from hierfeat.cli.main import main
from hierfeat.store.records import Store


class Project:
    """A user's folder. Commands run in this process, and their jobs in their own."""

    def __init__(self, capfd):
        self.capfd = capfd

    def write(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text))

    def run(self, line, status=0):
        """Return what it printed, with the messages."""
        self.capfd.readouterr()
        found = main(line.split())
        printed = "".join(self.capfd.readouterr())
        assert found == status, printed
        return printed

    def records(self):
        return list(Store("results").records(pytest.fail))

    def values(self):
        return sorted(record.metrics["value"] for record in self.records())


@pytest.fixture
def project(tmp_path, monkeypatch, capfd):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("gc.set_threshold", lambda *_: None)  # a command's lasts
    return Project(capfd)
