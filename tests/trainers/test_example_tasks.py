"""The examples with published laws are the tasks that their papers describe."""

import runpy
from pathlib import Path

import pytest
import torch

EXAMPLES = Path(__file__).parents[2] / "examples"
HIERARCHY, QUADRATIC = (runpy.run_path(f"{EXAMPLES}/{x}.py") for x in ("hierarchy", "quadratic"))
hierarchy, quadratic = HIERARCHY["hierarchy"], QUADRATIC["quadratic"]


def test_each_pair_has_one_parent_and_each_parent_has_d_pairs():
    x, y = hierarchy(5, 2000, seed=0, depth=1)
    rules = torch.column_stack([x, y]).unique(dim=0)
    assert len(rules) == len(x.unique(dim=0)) == 25
    assert rules[:, 2].bincount().tolist() == [5] * 5


def test_the_label_follows_from_the_tokens_by_rules_that_the_seed_fixes():
    def rows(n, seed):
        return torch.column_stack(hierarchy(3, n, seed))

    every = torch.cat([rows(3000, seed=0), rows(100, seed=0)]).unique(dim=0)
    assert len(every) == len(every[:, :4].unique(dim=0)) == 3**4
    assert not torch.equal(every, rows(3000, seed=1).unique(dim=0))
    # Pairs with one parent are synonyms on either side, so there are only d kinds of them.
    labels = every[:, 4].view(9, 9)
    assert torch.equal(*(labels.unique(dim=x, return_counts=True)[1] for x in (0, 1)))
    assert labels.unique(dim=0, return_counts=True)[1].tolist() == [3, 3, 3]


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_the_hierarchical_network_scores_each_class(depth):
    x, _ = hierarchy(4, 7, seed=0, depth=depth)
    assert x.shape == (7, 2**depth)
    assert HIERARCHY["Hierarchical"](4, depth).double()(x).shape == (7, 4)


@pytest.mark.parametrize("kappa", [0.5, 1])
def test_the_quadratic_labels_have_the_mean_and_variance_of_the_formula(kappa):
    _, y = quadratic(100, 20000, seed=0, kappa=kappa)
    assert abs(y.mean()) < 0.05
    assert y.var() == pytest.approx(2 * (1 + kappa), rel=0.12)


def test_the_quadratic_teacher_is_one_of_the_students_whatever_n_is():
    torch.manual_seed(3)
    student = QUADRATIC["Quadratic"](8)
    for n in (10, 100):
        x, y = quadratic(8, n, seed=3)
        assert torch.allclose(student(x), y)
