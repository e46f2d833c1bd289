import dataclasses
import json
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hierfeat import InputError
from hierfeat.cells.config.composer import Composer
from hierfeat.cells.config.overrides import parse_overrides
from hierfeat.cells.experiments.learning import build
from hierfeat.cells.options.arithmetic import evaluate_count
from hierfeat.cells.options.catalogue import GROUPS
from hierfeat.cells.options.keys import later_keys
from hierfeat.problems.setup import CellKeys
from hierfeat.targets.links import parse_link

COMPOSER = Composer()


def cell(**point):
    return COMPOSER.cells([{key.replace("__", "."): value for key, value in point.items()}])[0]


def cell_with(group, option):
    """A cell with this option, and whatever it can't do without."""
    point = {"trainer": "end_to_end"} if group == "network" else {}
    point |= {"target": "single_index"} if option in ("hypercube", "online_sgd") else {}
    if option in ("file", "labels"):
        point |= {"data.path": str(Path(__file__).parents[1] / "data/rows.csv"), "d": 4, "n": 16}
    return cell(**point, **{group: option})


@pytest.mark.parametrize(
    ("group", "option"), [(group, option) for group in GROUPS for option in COMPOSER.options(group)]
)
def test_every_option_builds(group, option):
    chosen = cell_with(group, option)
    problem, trainer = build(chosen)
    built = trainer if group == "trainer" else getattr(problem, group)
    assert type(built) is pkgutil.resolve_name(chosen.config[group]["_target_"])
    assert chosen.config["choices"][group] == option


@pytest.mark.parametrize("group", GROUPS)
def test_each_class_has_an_option_with_its_python_defaults(group):
    matches = {}
    for option in COMPOSER.options(group):
        config = dict(cell_with(group, option).config[group])
        name = config.pop("_target_")
        if option == "file":  # it can't do without a path
            config |= {"path": None, "label": "auto", "classes": "auto"}
            del config["sha256"]
        defaults = json.loads(json.dumps(dataclasses.asdict(pkgutil.resolve_name(name)())))
        omitted = later_keys(pkgutil.resolve_name(name))
        matches[name] = matches.get(name, False) or omitted | config == defaults
    assert all(matches.values()), matches
    assert vars(CellKeys()).items() <= (later_keys(CellKeys) | cell().config).items()


def test_identity_is_the_resolved_science():
    assert cell(n=1024, noise=0).id == cell(n="4*d**2", noise=0.0, network__m2=2e4).id
    assert cell(n=1024).id != cell(n=1025).id != cell(n=1025, dtype="float64").id
    assert cell(n=1024).curve_id == cell(n=1025).curve_id != cell(n=1025, seed=1).curve_id
    assert cell(trainer="ntk").id == cell(trainer="ntk", network__m1=64, activation="relu").id
    assert cell(n="${d}", d=8).n == 8


def test_identity_follows_the_content_of_a_users_matrices(tmp_path):
    path, rng = tmp_path / "a.npy", np.random.default_rng(0)
    np.save(path, rng.standard_normal((3, 16, 16)))
    before = cell(target__features=str(path))
    np.save(path, rng.standard_normal((3, 16, 16)))
    assert cell(target__features=str(path)).id != before.id
    with pytest.raises(InputError, match="has changed"):
        build(before)


def test_n_counts_both_stages():
    assert cell(n=7, trainer__n1="d**2", trainer__n2=100).n == 356
    assert build(cell(n=1000, trainer__n1=300))[1].split(1000, 16) == (300, 700)
    assert build(cell(n=1001))[1].split(1001, 16) == (501, 500)


def test_a_key_applies_to_the_options_that_have_it():
    points = [{"trainer": name, "trainer.depth": 2} for name in ("layerwise", "ntk")]
    ours, ntk = (each.config["trainer"] for each in COMPOSER.cells(points))
    assert "depth" not in ours
    assert ntk["depth"] == 2


def test_a_trainer_brings_its_network_unless_the_user_chooses():
    assert cell(trainer="end_to_end").config["network"]["m2"] == 256
    assert cell(trainer="end_to_end", network="three_layer").config["network"]["m2"] == 20000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (4096, 4096),
        (1e5, 100_000),
        ("1e15", 10**15),
        ("4*d^2", 256),
        ("1.5*D", 52),
        ("d*log2(d)", 24),
    ],
)
def test_counts(text, expected):
    assert evaluate_count("n", text, 8) == expected


@pytest.mark.parametrize(
    "text",
    ["__import__('os')", "9**9**9", "d/0", "x", "(-d)**0.5", "12.5", True, None, [1], "inf", "-d"],
)
def test_bad_counts(text):
    with pytest.raises(InputError, match="n="):
        evaluate_count("n", text, 8)


def test_a_link_means_what_python_would_compute():
    z = np.random.default_rng(0).standard_normal((9, 3))
    z1, z2, z3 = z.T
    link = parse_link("link", "-(z1 - 2*z2)^3/sqrt(4) + (1 - z3)*z1 + z2**0")
    np.testing.assert_allclose(link(z), -((z1 - 2 * z2) ** 3) / 2 + (1 - z3) * z1 + 1)


@pytest.mark.parametrize(
    "text",
    [
        "1/z1",
        "z1**0.5",
        "z1**-1",
        "2**z1",
        "sqrt(z1)",
        "z0",
        "z1**99",
        "z1-z1",
        "0.1*z1+0.2*z1-0.3*z1",
    ],
)
def test_bad_links(text):
    with pytest.raises(InputError, match="link="):
        parse_link("link", text)


def test_overrides():
    parsed = parse_overrides(["n=4*d**2,(d+2)*8,1e3", "+seed=range(2)", "a=z1^2", "b=[1,2],[3]"])
    assert parsed == {
        "n": ["4*d**2", "(d+2)*8", 1000],
        "seed": [0, 1],
        "a": ["z1^2"],
        "b": [[1, 2], [3]],
    }


@pytest.mark.slow
def test_composing_does_not_import_torch():
    code = (
        "import sys; from hierfeat.cells.config.composer import Composer; c = Composer();"
        "c.cells({'trainer': t, 'target': 'single_index'} for t in c.options('trainer')"
        " if t != 'reconstruction'); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_group_that_no_trainer_uses_gets_a_warning(caplog, capsys):
    COMPOSER.cells([{"trainer": name, "activation": "erf"} for name in ("ntk", "layerwise")])
    assert caplog.text == ""
    cell(trainer="ntk", activation="erf")
    assert "activation has no effect on trainer=ntk" in caplog.text
    assert capsys.readouterr() == ("", "")
