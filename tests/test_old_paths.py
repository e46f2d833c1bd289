"""What the first release offered still imports, and takes the same arguments."""

import inspect
import json
import pkgutil
from pathlib import Path

import pytest

from hierfeat.config import Composer
from hierfeat.records.cell import Cell

RELEASE = json.loads((Path(__file__).parent / "data/first_release.json").read_text())


@pytest.mark.parametrize(("name", "before"), RELEASE["signatures"].items())
def test_a_public_name_takes_the_same_arguments(name, before):
    found = pkgutil.resolve_name(name)
    assert found is not None
    if before is not None:
        now = inspect.signature(found).parameters
        positional = [p.name for p in now.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
        assert positional[: len(before["positional"])] == before["positional"]
        assert {key: repr(now[key].default) for key in before["defaults"]} == before["defaults"]


@pytest.mark.parametrize("option", RELEASE["options"], ids=lambda option: option["name"])
def test_a_users_copy_of_an_old_yaml_file_gives_its_old_id(option, tmp_path):
    group = option["name"].partition("=")[0]
    (tmp_path / group).mkdir()
    (tmp_path / group / "mine.yaml").write_text(json.dumps(option["yaml"]))
    ours, theirs = Composer([tmp_path]).cells(
        option["point"] | {group: name} for name in (option["name"].partition("=")[2], "mine")
    )
    # Off the sphere the ridge was wrong, and that correction is all that may change an ID.
    assert ("revision" in ours.config) == (ours.config["choices"]["data"] != "sphere")
    unrevised = [{k: v for k, v in c.config.items() if k != "revision"} for c in (ours, theirs)]
    assert [Cell(config).id for config in unrevised] == option["ids"]


def test_old_modules_import_in_every_way():
    import hierfeat.sweeps.stopping
    from hierfeat import harmonics
    from hierfeat.settings.fields import POSITIVE, setting

    assert hierfeat.sweeps.stopping.StoppingRule("m", 1.0).rungs_needed([0, 0]) == 2
    assert harmonics.dimension(8, 2) == 35
    assert setting(1.0, POSITIVE).default == 1
    with pytest.raises(ImportError):
        import hierfeat.settings.nothing
