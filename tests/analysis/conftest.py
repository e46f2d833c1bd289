import math
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from hierfeat.analysis.output import figures, report
from hierfeat.analysis.output.pages import print_style
from hierfeat.cells.cell import Cell
from hierfeat.cli.main import main
from hierfeat.store.records import Record, Store


@pytest.fixture
def power_law():
    """A table whose test_mse is 0.3 * sqrt(n*/n), with n* = d^k, so that crossings are exact."""

    def make(k=3.0, d=(8, 12, 16, 24), seeds=3, noise=0.0, rng=0, **settings):
        rng = np.random.default_rng(rng)
        rows = []
        for each in d:
            for seed in range(seeds):
                n_star = each**k * math.exp(noise * rng.standard_normal())
                for n in 4 ** np.arange(3, 12):
                    rows.append((each, int(n), seed, 0.3 * math.sqrt(n_star / n)))
        return pd.DataFrame(rows, columns=["d", "n", "seed", "test_mse"]).assign(**settings)

    return make


@pytest.fixture
def store(tmp_path, power_law):
    """Three trainers with keys and metrics of their own, as real stores have."""
    store = Store(tmp_path / "store")
    store.create()
    for trainer, k, seeds, keys in (
        ("layerwise", 3.0, 3, {"trainer": {"ridge": "auto"}, "network": {"m2": "inf"}}),
        ("random_features", 4.0, 3, {"trainer": {"ridge": 0.1}, "network": {"m2": 20000}}),
        ("ntk_predicted", 4.5, 1, {"trainer": {"depth": 3}}),
    ):
        table = power_law(k, d=(8, 12, 16), seeds=seeds, noise=0.1 * (seeds > 1))
        for d, n, seed, mse in table.itertuples(index=False):
            choices = {"trainer": trainer} | ({"network": "three_layer"} if seeds > 1 else {})
            config = {"d": d, "n": n, "seed": seed, "choices": choices, **keys}
            config["target"] = {"link": "-z1**2 + z2**2"}
            metrics = {"test_mse": mse} | ({"stable_rank": round(mse)} if k == 3 else {})
            store.write(
                Record(
                    Cell(config).id,
                    config,
                    metrics,
                    tuned={"ridge": 1 / n},
                    predicted=seeds == 1,
                    provenance={"device": "cpu"},
                )
            )
    return store


@pytest.fixture
def command(capsys):
    """Run the command line in this process, and return its status, output and messages."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def draw():
    """As `draw_figures`, but only the named figures are laid out, which takes most of the time."""

    def run(fits, *names, **options):
        with mock.patch.object(figures, "fit_text", lambda figure: figure):
            drawn = figures.draw_figures(fits, **options)
        for name in names:
            with print_style(drawn[name].page):
                figures.fit_text(drawn[name])
        return drawn

    return run


@pytest.fixture
def report_without_figures(monkeypatch):
    """For a test of a report's text."""
    monkeypatch.setattr(report, "figures_of", lambda *_: [])
