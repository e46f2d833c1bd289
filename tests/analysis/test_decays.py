"""The β in error ~ n^(-β)."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hierfeat import InputError, fit, fit_beta
from hierfeat.analysis import draw_figures

N = 2 ** np.arange(4, 14)
BETA = ("--metric", "error", "--beta")


def curves(error=lambda n: 3 * n**-0.5, *, seeds=5, noise=0.0, d=8, rng=0, **settings):
    """Each seed's noise is a random walk along n."""
    walks = noise * np.random.default_rng(rng).standard_normal((seeds, len(N))).cumsum(axis=1)
    rows = [
        (d, n, seed, error(float(n)) * np.exp(step))
        for seed, walk in enumerate(walks)
        for n, step in zip(N, walk, strict=True)
    ]
    return pd.DataFrame(rows, columns=["d", "n", "seed", "error"]).assign(**settings)


def one(table, **options):
    (decay,) = fit_beta(table, "error", **options)
    return decay


def test_least_squares_with_noise_has_a_beta_of_one():
    rng, d, rows = np.random.default_rng(0), 8, []
    for seed in range(40):
        x, noise = rng.standard_normal((N[-1], d)), rng.standard_normal(N[-1])
        for n in N:  # each n has the samples of the smaller ones
            rows.append((d, n, seed, np.sum(np.linalg.lstsq(x[:n], noise[:n])[0] ** 2)))
    decay = one(pd.DataFrame(rows, columns=["d", "n", "seed", "error"]), n_range=("32*d", None))
    assert decay.beta_low < 1 < decay.beta_high < decay.beta_low + 0.2
    assert decay.n_used == [256, 512, 1024, 2048, 4096, 8192]
    assert not decay.fits_badly


def test_the_interval_is_students_for_the_seeds_own_slopes():
    table = curves(noise=0.1, rng=1)
    # Mirrored seeds leave no scatter about the line, and so no misfit.
    mirror = table.assign(seed=table.seed + 5, error=9 / table.n / table.error)
    table = pd.concat([table, mirror])
    slopes = [-np.polyfit(np.log(x.n), np.log(x.error), 1)[0] for _, x in table.groupby("seed")]
    decay = one(table)
    expected = stats.ttest_1samp(slopes, 0).confidence_interval()
    assert (decay.beta_low, decay.beta_high) == pytest.approx(tuple(expected))
    assert (decay.beta, decay.prefactor) == pytest.approx((0.5, 3))


def test_seeds_that_stop_early_leave_no_step():
    table = curves().assign(error=lambda t: t.error * 1.3**t.seed)
    decay = one(table[table.n <= 512 * 2**table.seed])
    assert decay.beta == pytest.approx(0.5)
    assert decay.n_used[-1] == 2048
    assert any(text.startswith("n=4096,8192 left out: half the seeds") for text in decay.warnings)


@pytest.mark.parametrize(
    ("error", "shape", "n_range"),
    [
        (lambda n: min(1, 256 / n), "with a plateau at the start (", (256, None)),
        (lambda n: max(1, 512 / n), "with a floor at the end (", (None, "64*d")),
        (lambda n: np.clip(128 / n, 1 / 8, 1), "start and a floor at the end (", (128, 1024)),
    ],
)
@pytest.mark.parametrize("seeds", [1, 4])
def test_a_bend_is_named_and_a_range_avoids_it(error, shape, n_range, seeds):
    table = curves(error, noise=0.02, seeds=seeds)
    whole, part = one(table), one(table, n_range=n_range)
    assert whole.fits_badly and shape in whole.warnings[0]
    assert part.beta == pytest.approx(1, abs=0.05) and not part.fits_badly
    exact = [np.log2(error(n) / error(2 * n)) for n in N[:-1]]
    assert [beta for _, _, beta in part.local_slopes] == pytest.approx(exact, abs=0.1)


def test_values_without_a_logarithm():
    table = curves()
    table.loc[(table.n == 8192) & (table.seed == 0), "error"] = 0
    table.loc[(table.n == 4096) & (table.seed == 1), "error"] = -1e-3
    table.loc[(table.n == 16) | ((table.n == 32) & (table.seed == 2)), "error"] = np.inf
    decay = one(table)
    assert (decay.beta, decay.runs_diverged) == (pytest.approx(0.5), 6)
    assert decay.n_used == list(N[1:-2])
    for text in ("n=4096,8192 left out: some", "n=16 left out: half the runs", "only the others"):
        assert text in " ".join(decay.warnings)


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        (curves().query("n < 64"), "no β: it needs 3 usable n, and has 2"),
        (curves(lambda n: np.inf), "no β: it needs 3 usable n, and has 0"),
        (curves(lambda n: 0.5, noise=0.01), "don't show that error falls"),
        (curves(seeds=1, noise=0.01), "one seed"),
        (curves(noise=0.01).eval("error = error + (seed == 0)"), "a wild seed"),
    ],
)
def test_warnings(table, warning):
    decay = one(table, rising=False)
    assert warning in " ".join(decay.warnings)
    assert (decay.beta is None) == ("no β" in repr(decay)) == warning.startswith("no β")


def test_a_rising_metric_is_refused_with_a_cure_that_works():
    table = curves().eval("accuracy = 1 - error").drop(columns="error")
    with pytest.raises(InputError, match="--metric '1-accuracy'"):
        fit_beta(table, "accuracy")
    assert fit_beta(table, "1-accuracy")[0].beta == pytest.approx(0.5, abs=1e-4)
    with pytest.raises(InputError, match="only ever 0 or 1"):
        fit_beta(curves(lambda n: float(n < 100)), "error")


def test_one_d_points_to_beta():
    assert "`fit --beta`" in fit(curves(), "error", 0.1)[0].warnings[0]


@pytest.fixture
def path(tmp_path):
    parts = [
        curves(lambda n, power=power * d: n**-power, d=d, noise=0.01, method=method)
        for method, power in (("a_1", 0.25), ("$b", 0.1))
        for d in (2, 4)
    ]
    pd.concat(parts).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


def test_every_format_has_each_group_and_d(command, path):
    entries = json.loads(command("fit", path, *BETA, "--json", "--n-range", "32,")[1])
    assert [(x["group"]["method"], x["d"]) for x in entries] == [
        ("$b", 2), ("$b", 4), ("a_1", 2), ("a_1", 4),
    ]  # fmt: skip
    assert [x["beta"] for x in entries] == pytest.approx([0.2, 0.4, 0.5, 1], abs=0.01)
    assert [x["left_out"] for x in entries[0]["points"][:2]] == ["outside the range", None]
    rows = pd.read_csv(io.StringIO(command("fit", path, *BETA, "--format", "csv")[1]))
    assert list(rows.beta) == pytest.approx([0.2, 0.4, 0.5, 1], abs=0.01)
    points = command("fit", path, *BETA, "--format", "csv", "--table", "points")[1]
    assert pd.read_csv(io.StringIO(points)).local_slope.iloc[-1] == pytest.approx(1, abs=0.03)
    assert "16 to 8192" in command("fit", path, *BETA)[1]
    assert "local β" in command("fit", path, *BETA, "--table", "points")[1]
    latex = command("fit", path, *BETA, "--format", "latex")[1]
    assert latex.isascii() and r"a\_1 & 4 & 1.00 &" in latex


@pytest.mark.parametrize(("name", "options"), [("n", []), ("D", ["--n-column", "D"])])
def test_a_published_table_needs_no_d(command, tmp_path, name, options):
    rows = [
        f"{x},1e{i},{9 * 10 ** (-i * b)}" for x, b in (("a", 0.095), ("b", 0.5)) for i in (7, 8, 9)
    ]
    (path := tmp_path / "t.csv").write_text("\n".join([f"model,{name},error", *rows]))
    entries = json.loads(command("fit", path, *BETA, *options, "--json")[1])
    assert [(x["d"], x["beta"]) for x in entries] == [
        (None, pytest.approx(b)) for b in (0.095, 0.5)
    ]
    _, text, messages = command("fit", path, *BETA, *options)
    assert text.splitlines()[2].split()[:2] == ["group", "β"] and "model=a  0.095" in text
    assert "warning: model=a: one seed" in messages
    assert command("fit", path, *BETA, *options, "--n-range", "8*d,")[0] == 2
    assert command("fit", path, "--metric", "error", "--threshold", 1, *options)[0] == 2


def test_the_figure_has_the_fitted_line(command, path, tmp_path):
    (axes,) = draw_figures([one(curves(), n_range=(64, 1024))])["beta"].axes
    (line,) = (x for x in axes.lines if x.get_linestyle() == "-" and len(x.get_xdata()))
    assert list(line.get_xdata()) == [64, 128, 256, 512, 1024]
    assert line.get_ydata() == pytest.approx(3 * line.get_xdata() ** -0.5)
    assert "wrote: beta" in command("fit", path, *BETA, "--figures", tmp_path)[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--threshold"),
        ("--threshold 0.1 --n-range 1,2", "is for --beta"),
        ("--beta --law c*d", "--law is for k"),
        ("--beta --table laws", "no table laws"),
        ("--beta --n-range 100", "two ends"),
        ("--beta --n-range 100,10", "range of n"),
        ("--beta --n-range x,", "range of n"),
        ("--beta --n-range nan,", "range of n"),
    ],
)
def test_bad_options(command, path, options, message):
    status, out, error = command("fit", path, "--metric", "error", *options.split())
    assert (status, out, len(error.splitlines())) == (2, "", 2)
    assert message in error
