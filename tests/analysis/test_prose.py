"""The report opens with the answer, and ends with methods that are true of the runs."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hierfeat.analysis import fit


@pytest.fixture
def report(command, tmp_path):
    """The answer, the methods and the whole page."""

    def write(source, *options):
        if isinstance(table := source, pd.DataFrame):
            table.to_csv(source := tmp_path / "t.csv", index=False)
        status, _, messages = command("report", source, *options, "-o", tmp_path / "r.html")
        assert status == 0, messages
        page = (tmp_path / "r.html").read_text()
        return *map(html.unescape, re.findall(r'<p class="\w+">(.*?)</p>', page)), page

    return write


@pytest.mark.usefixtures("report_without_figures")
def test_a_stores_methods_are_of_the_fitted_records_alone(store, report):
    for record in list(store.records(print)):
        old = record.settings()["trainer"] == "random_features"
        source = {"versions": {"hierfeat": "0.0.1" if old else "0.1.0"}, "commit": "abc"}
        store.remove(record.id)
        store.write(replace(record, provenance=source))
    answer, methods, _ = report(store.path, "--where", "trainer=layerwise,ntk_predicted")
    found = fit(store, "test_mse", 0.3)[0]
    k = f"k = {found.k:.2f} (95% interval {found.k_low:.2f} to {found.k_high:.2f})"
    assert f"falls to 0.3 scales as d^k, with {k} for layerwise over d = 8 to 16; and " in answer
    for sentence in (
        "We used 81 runs for layerwise (network=three_layer, network.m2=inf, trainer.",
        "at d = 8, 12 and 16, with n = 64 to 4194304 and 3 seeds at each d.",
        "The curves for ntk_predicted (predicted) (trainer.depth=3) come from theory",
        "All had target.link=-z1**2 + z2**2.",
        "the median over seeds",
        "the spread between seeds (where there are several)",
        "The runs were made with hierfeat 0.1.0 (commit abc), and",
    ):
        assert sentence in methods
    assert not re.search("random_features|tuned|logistic|diverged|failed|leave out", methods)


@pytest.mark.usefixtures("report_without_figures")
def test_a_tables_methods_claim_no_more_than_it_shows(power_law, report):
    table = power_law(seeds=1, noise=0.1).query("d < 24 or n < 2000")
    table.loc[0, "test_mse"] = np.inf
    _, methods, _ = report(table)
    assert methods.startswith(f"We used {len(table)} results at d = 8, 12, 16 and 24,")
    assert "1 diverged" in methods and "don't determine n* at d = 24, which we leave out" in methods
    assert not re.search("between seeds|runs were made|mean squared", methods)
    answer, methods, _ = report(power_law(d=(8, 12), seeds=20, noise=1), "--success-rate", 0.8)
    assert answer.endswith("in 80% of runs is known at too few d to give an exponent.")
    assert "logistic" in methods and not re.search("median|exponent k", methods)


@pytest.mark.usefixtures("report_without_figures")
def test_of_many_groups_the_answer_gives_the_extremes(power_law, report):
    parts = [power_law(k, method=f"m{k}") for k in (2.5, 2.6, 3, 3.2, 4)]
    answer, *_ = report(pd.concat([*parts, power_law(d=[8], method="lone")]))
    assert re.search(r"from k = 2.50 .* m2.5 .* to k = 4.00 .* m4 .*, among 5 fits", answer)
    assert answer.endswith("There is no k for 1 other fit.")


def test_beta_has_a_report_that_opens_with_its_figure(power_law, report):
    table = power_law(d=[8], noise=0.1, method="<b>").drop(columns="d")
    answer, methods, page = report(table, "--beta", "--n-range", "256,", "--by", "method")
    assert "β = 0.50 (95% interval 0.50 to 0.50) for <b> over n = 256 to 4194304" in answer
    assert "over n = 256 to 4194304" in methods and "d =" not in methods and "<b>" not in page
    parts = ['class="answer"', "<img", "<table>", "Written by", 'class="methods"']
    assert sorted(parts, key=page.index) == parts
