"""Links beyond plain polynomials, their exponents, and the data that they go with."""

import math

import numpy as np
import pytest
import torch
from scipy import special

from hierfeat import InputError
from hierfeat.cells.experiments.learning import build
from hierfeat.cli.main import main
from hierfeat.targets.expansion import link_exponents
from hierfeat.targets.links import parse_formula


def test_a_link_computes_what_it_spells():
    z = torch.randn(20, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    a, b = z.T
    link = parse_formula("link", "tanh(relu(z1)-z2)*abs(z2)+He3(2*z1)-sign(z1*z2)/2+He2(abs(z1))")
    cubic = torch.from_numpy(special.eval_hermitenorm(3, 2 * a.numpy())) / math.sqrt(6)
    expected = (a.relu() - b).tanh() * b.abs() + cubic - (a * b).sign() / 2 + (a**2 - 1) / 2**0.5
    torch.testing.assert_close(link(z), expected)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').system('touch planted')",
        "exp(z1)",
        "z1.real",
        "He3(z1, z2)",
        "He99(z1)",
        "1/tanh(z1)",
        "relu(2)",
        "relu",
        "relu(z1)-relu(z1)",
        "max(z1, 0)",
    ],
)
def test_a_link_outside_the_grammar_is_refused_and_never_run(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"target\.link="):
        parse_formula("target.link", text)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "binary", "information", "leap"),
    [
        ("He4(z1)", False, 4, 4),
        ("z1**3", False, 1, 1),
        ("z1**3-3*z1", False, 3, 3),
        ("abs(z1)", False, 2, 2),
        ("tanh(z1)", False, 1, 1),
        ("sign(z1*z2*z3)", False, 3, 3),
        ("z1+z1*He3(z2)", False, 1, 3),
        ("z1+z1*z2+z1*z2*z3", True, 1, 1),
        ("z1+z1*z2*z3", True, 1, 2),
        ("z1**2*z2*z3", True, 2, 2),
        ("sign(z1+z2+z3)", True, 1, 1),
    ],
)
def test_information_exponents_and_leaps(text, binary, information, leap):
    link = parse_formula("link", text)
    found = link_exponents(link, link.variables, binary=binary)
    assert (found.information, found.leap) == (information, leap)


def test_inspect_gives_them(capsys):
    assert main(["inspect", "target=staircase", "target.link=z1*z2+z1*z2*z3*z4*z5", "d=8"]) == 0
    assert "Information exponent 2, leap 3" in capsys.readouterr().out


@pytest.mark.parametrize(
    "settings",
    [
        "target=single_index target.link=relu(z1) data=gaussian",
        "target=single_index target.link=sign(z1-1)",
        "target=multi_index target.link=tanh(z1)*abs(z2) data=gaussian",
        "target=polynomial target.link=tanh(z1)",
        "target=staircase",
        "target=staircase target.link=relu(z1+z2+z3)",
        "target=staircase data=gaussian",
        "target=spiked_index target.link=He2(z1) target.alignment=0.5",
        "target=ball data=heavy_tailed",
    ],
)
def test_targets_have_mean_0_and_variance_1(cell, settings):
    _, y = build(cell(f"{settings} d=8"))[0].training().take(2**17)
    assert (y.mean().item(), y.var().item()) == pytest.approx((0, 1), abs=0.05)


@pytest.mark.parametrize("data", ["hypercube", "heavy_tailed data.freedom=9"])
def test_inputs_have_the_identity_as_their_covariance(cell, data):
    x = build(cell(f"target=staircase data={data}"))[0].data.draw(
        np.random.default_rng(0), 10**5, 4
    )
    assert x.T @ x / len(x) == pytest.approx(np.eye(4), abs=0.03)


@pytest.mark.parametrize("target", ["power_sum", "cubic", "ball", "staircase target.link=z1**2"])
def test_targets_that_degenerate_on_the_hypercube_are_refused(cell, target):
    with pytest.raises(InputError, match="cube"):
        cell(f"data=hypercube target={target}")
