"""What `status` and `cancel` know of a measurement, here one that runs no cells."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from hierfeat.cli import cancel
from hierfeat.cli.main import main
from hierfeat.errors import InputError
from hierfeat.measuring import heartbeat
from hierfeat.measuring.heartbeat import Heartbeat, detach, entries
from hierfeat.store.records import Store

WAITING = """
import sys, time
from hierfeat.measuring.heartbeat import Heartbeat
from hierfeat.store.records import Store
with Heartbeat(Store(sys.argv[1]), "hierfeat measure x") as heartbeat:
    heartbeat.say("k = 1.0 so far")
    print(flush=True)
    while not heartbeat.cancelled():
        time.sleep(0.02)
    heartbeat.say("k = 1.5 at the end")
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


@pytest.fixture
def status(store, capsys):
    def run(*flags, path=store.path):
        capsys.readouterr()
        assert main(["status", str(path), *flags]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture(params=[False, True], ids=["attached", "detached"])
def waiting(request, store):
    environment = os.environ | ({"HIERFEAT_DETACHED": "token"} if request.param else {})
    command = [sys.executable, "-c", WAITING, str(store.path)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process, request.param
        process.kill()


def test_status_shows_it_until_it_is_cancelled(store, status, waiting, capsys):
    process, detached = waiting
    assert f"Measuring, as pid {process.pid}" in status() and "k = 1.0 so far" in status()
    assert json.loads(status("--json")) == []
    assert main(["cancel", str(store.path)]) == 0
    assert "Cancelled 1 measurement" in capsys.readouterr().err
    assert process.wait(10) == 0
    shown = status()
    assert "Measuring" not in shown
    assert [text in shown for text in ("ended", "k = 1.5", "token.log")] == [detached] * 3


def test_a_killed_measurement_is_not_alive(store, status, waiting, capsys):
    process, detached = waiting
    process.kill()
    process.wait()
    assert "Measuring" not in status() and ("killed" in status()) == detached
    assert main(["cancel", str(store.path)]) == 0
    assert "Nothing is running" in capsys.readouterr().err
    with Heartbeat(store, "hierfeat measure x") as again:
        assert "killed" not in status() and not again.cancelled()


def test_on_another_host_it_lives_while_it_touches_its_entry(store, status, monkeypatch):
    monkeypatch.setattr(heartbeat, "HEARTBEAT_SECONDS", 0.01)
    with Heartbeat(store, "hierfeat measure x"):
        (entry,) = entries(store, print)
        os.utime(entry.path, (0, 0))
        deadline = time.monotonic() + 10
        while not entry.path.stat().st_mtime and time.monotonic() < deadline:
            time.sleep(0.01)
        assert entry.path.stat().st_mtime
    replace(entry, process=replace(entry.process, host="elsewhere")).write()
    assert "on elsewhere" in status()
    os.utime(entry.path, (0, 0))
    assert "Measuring" not in status()


def test_cancel_says_when_a_measurement_goes_on(store, monkeypatch, capsys):
    monkeypatch.setattr(cancel, "MEASUREMENT_SECONDS", 0)
    with Heartbeat(store, "hierfeat measure x") as here:
        assert not here.cancelled()
        assert main(["cancel", str(store.path)]) == 1
        assert here.cancelled() and "haven't yet" in capsys.readouterr().err
    assert not list(store.path.glob("measuring/*"))


def test_a_copy_has_no_measurement_and_a_moved_store_is_not_made_anew(store, status, tmp_path):
    with Heartbeat(store, "hierfeat measure x") as here:
        assert "Measuring" not in status(path=shutil.copytree(store.path, tmp_path / "copy"))
        store.path.rename(tmp_path / "moved")
        here.say("later")
    assert not store.path.exists()


def test_an_error_is_a_detached_measurements_last_line(store, status, monkeypatch):
    monkeypatch.setenv("HIERFEAT_DETACHED", "token")
    with pytest.raises(InputError), Heartbeat(store, "hierfeat measure x"):
        raise InputError("no such metric.\nGive another.")
    assert "error: no such metric." in status()


def test_a_damaged_entry_is_named_and_passed_over(store, capsys):
    with Heartbeat(store, "hierfeat measure x"):
        (store.path / "measuring" / "bad.json").write_text("[1]")
        assert main(["status", str(store.path)]) == 0
    shown = capsys.readouterr()
    assert "bad.json is damaged" in shown.err and "Measuring" in shown.out


def test_detach_says_how_the_measurement_died(store):
    with pytest.raises(InputError, match=r"(?s)ended as it started, with status 2.*error:.*\.log"):
        detach(store, ["--no-such-flag"])


def test_status_imports_no_tables(store):
    store.create()
    code = f"from hierfeat.cli.main import main; main(['status', {str(store.path)!r}]); import sys"
    code += "; assert not {'pandas', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
