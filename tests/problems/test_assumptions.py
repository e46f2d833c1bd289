import numpy as np
import pytest

from hierfeat.cells.experiments.learning import build
from hierfeat.cli.main import main
from hierfeat.problems.assumptions import expected_hessian, inspect
from hierfeat.targets import TargetFunction
from hierfeat.targets.links import parse_link


@pytest.mark.parametrize(
    ("overrides", "broken"),
    [
        ("", ""),
        ("d=8 target.power=2", ""),
        ("target.power=1", "23"),
        ("target.power=3", "23"),
        ("target.features=rank_one", "13"),
        ("target=polynomial target.link=z1**2+z2**2 target.r=3", "2"),
        ("target.features=random", "3"),
        ("activation=tanh", "4"),
        ("activation=relu activation.sigma1=smooth_abs", ""),
        ("activation=relu activation.sigma1=smooth_abs activation.remove_low_degrees=false", "4"),
        ("data=gaussian target.power=1", "23"),
    ],
)
def test_it_names_the_broken_assumptions(cell, overrides, broken):
    findings = inspect(build(cell(overrides))[0])
    assert "".join(finding.assumption[0] for finding in findings if finding.faults) == broken


def test_the_exact_and_the_sampled_hessian():
    link = parse_link("link", "z1**4/4+z1*z2-z2**2+z2**3+5")
    for given, atol in ((link, 1e-12), (lambda z: link(z), 0.1)):
        hessian = expected_hessian(TargetFunction(None, given, 0, 2.0), 2)
        np.testing.assert_allclose(2 * hessian, [[3, 1], [1, -2]], atol=atol)


def test_the_command_prints_verdicts_and_measurements(capsys):
    assert main(["inspect", "target.power=3"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[:2] == ["Assumption 1 (features) holds", "kappa1 0.750"]
    assert any(line.startswith("Assumption 2 (link) FAILS") for line in lines)
