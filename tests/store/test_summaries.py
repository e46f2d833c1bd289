"""A remembered summary never outlives the records that it came from."""

import json
import os
import shutil
from pathlib import Path

import pytest

from hierfeat.cli.main import main
from hierfeat.store import summaries
from hierfeat.store.records import Store


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(summaries, "LEAST_FILES", 1)
    return shutil.copytree(Path(__file__).parents[1] / "data/store_format_1", tmp_path / "store")


def edit_keeping_size_and_time(path):
    before, record = path.stat(), path.read_text()
    path.write_text(record.replace('"d": 8', '"d": 4'))
    assert json.loads(path.read_text()) != json.loads(record)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("command", ["status", "export"])
@pytest.mark.parametrize(
    "change", [Path.unlink, edit_keeping_size_and_time, lambda p: p.write_text("")]
)
def test_a_second_call_reads_no_record_until_one_changes(store, capsys, command, change):
    def output():
        assert main([command, str(store)]) == 0
        return capsys.readouterr()

    first = output()
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(Store, "records")
        assert output() == first
    change(min(store.glob("records/*/*")))
    changed = output()
    assert first != changed == output()
    shutil.rmtree(store / "summaries")
    assert output() == changed


def test_a_damaged_summary_is_made_again(store, capsys):
    main(["export", str(store)])
    first, path = capsys.readouterr(), store / "summaries/table"
    assert b"[8," in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"[8,", b"[9,"))
    main(["export", str(store)])
    assert capsys.readouterr() == first
