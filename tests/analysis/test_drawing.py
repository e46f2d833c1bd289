"""What the figures of a fit draw, and what the report shows."""

import html
import io

import numpy as np
import pandas as pd
import pytest

from hierfeat.analysis import fit, fit_laws, save_figures

D = (8, 16, 32, 64)
INTERVAL = "$n^*$, with its 95% interval"


def outcomes(*, falling=False, steepness=4.0, stop=False):
    """0/1 outcomes with a chance of a half at n = d^2. If `stop`, a seed ends at its first 1."""
    rng, rows = np.random.default_rng(0), []
    for d in D:
        for seed in range(30):
            luck = rng.logistic(size=1 if stop else 10) / steepness
            ratios = 1.5 ** np.arange(-4.5, 5)
            for ratio, won in zip(ratios, np.log(ratios) > luck, strict=True):
                rows.append((d, round(ratio * d * d), seed, int(won != falling)))
                if stop and won:
                    break
    return pd.DataFrame(rows, columns=["d", "n", "seed", "ok"])


def lines(axes, **wanted):
    """The lines that have points, and these properties."""
    return [
        line
        for line in axes.lines
        if len(line.get_xdata()) and all(getattr(line, f"get_{x}")() == wanted[x] for x in wanted)
    ]


def smooth(axes):
    return [line for line in axes.lines if len(line.get_xdata()) > 100]


def bars(axes):
    return np.array([x[:, 1] for each in axes.collections for x in each.get_segments()])


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


@pytest.mark.parametrize(("falling", "stop"), [(False, False), (True, False), (False, True)])
def test_rates_show_the_chance_of_a_one(draw, falling, stop):
    (found,) = fit(outcomes(falling=falling, stop=stop), "ok", 0.8, rising=not falling)
    figures = draw([found], "success_rates")
    assert list(figures) == ["success_rates", "scaling", "collapse", "thresholds"]
    for name, k in (("success_rates", 0), ("collapse", found.collapse.k)):
        (axes,) = figures[name].axes
        assert (axes.get_yscale(), axes.get_ylabel()) == ("linear", "chance of ok")
        assert lines(axes, linestyle=":")[0].get_ydata() == pytest.approx([0.8, 0.8])
        drawn = zip(found.points, smooth(axes), lines(axes, marker="|"), strict=True)
        for point, curve, bar in drawn:
            (rates,), unit = lines(axes, label=f"$d$ = {point.d:g}"), point.d**k
            assert rates.get_xdata() * unit == pytest.approx(point.chance.rungs)
            assert rates.get_ydata() == pytest.approx(abs(falling - point.chance.rates))
            at_n_star = np.interp(point.n_star / unit, *curve.get_data())
            assert at_n_star == pytest.approx(0.8, abs=1e-3)
            assert bar.get_xdata() * unit == pytest.approx([point.n_star_low, point.n_star_high])


@pytest.mark.parametrize(("steepness", "threshold"), [(1e9, 0.5), (4, 1)])
def test_no_curve_is_drawn_where_none_gave_n_star(draw, steepness, threshold):
    figures = draw(fit(outcomes(steepness=steepness), "ok", threshold), "success_rates")
    assert "learning_curves" not in figures
    (axes,) = figures["success_rates"].axes
    assert not smooth(axes)
    assert lines(axes, label="$d$ = 8")[0].get_ydata()[[0, -1]].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("thresholds", "shares"), [([0.5, 0.9], [0.5, 0.9]), ("1-1/d", [1 - 1 / d for d in D])]
)
def test_several_chances_share_one_panel(draw, thresholds, shares):
    (axes,) = draw(fit_laws(outcomes(), "ok", thresholds), "success_rates")["success_rates"].axes
    assert len(smooth(axes)) == len(D)
    assert [line.get_ydata()[0] for line in lines(axes, linestyle=":")] == pytest.approx(shares)


def test_a_rate_that_is_never_reached_is_a_bound(draw):
    fits = fit(outcomes().query("d == 8 and n < 64"), "ok", 0.9)
    figure = draw(fits, "success_rates")["success_rates"]
    assert "bound, left out of the fit" in legend(figure)
    (arrow,) = figure.axes[0].texts
    assert arrow.xy == pytest.approx((52, 0.9))
    assert arrow.xyann == (15, 0)


def test_a_success_rate_keeps_the_learning_curves(draw, power_law):
    fits = fit(power_law(seeds=30, noise=1), "test_mse", 0.3, success_rate=0.9)
    figures = draw(fits, "success_rates")
    assert list(figures) == ["learning_curves", "success_rates", "scaling", "collapse"]
    (axes,) = figures["success_rates"].axes
    assert axes.get_ylabel() == "share of runs with\ntest MSE ≤ 0.3"
    assert lines(axes, linestyle=":")[0].get_ydata()[0] == 0.9
    assert "in 90% of runs" in " ".join(figures["scaling"].axes[0].get_ylabel().split())


def test_a_formula_gives_each_d_its_own_threshold(draw, power_law):
    (found,) = fit(power_law(k=2, noise=0.1), "test_mse", "1/d")
    figures = draw([found], "scaling")
    assert list(figures) == ["learning_curves", "scaling"]
    drawn = [lines(axes, label="threshold 1/d")[0] for axes in figures["learning_curves"].axes]
    assert [line.get_ydata()[0] for line in drawn] == [1 / point.d for point in found.points]
    (axes,) = figures["scaling"].axes
    assert axes.get_ylabel().endswith("falls to 1/d")
    assert bars(axes).tolist() == [[p.n_star_low, p.n_star_high] for p in found.points]


@pytest.mark.parametrize("together", [True, False])
def test_several_thresholds_draw_each_curve_once(draw, power_law, together):
    table, levels = power_law(noise=0.1, method="a"), [0.3, 0.1, "1/sqrt(d)"]
    apart = [fit(table, "test_mse", level, by=["method"])[0] for level in levels]
    fits = fit_laws(table, "test_mse", levels, by=["method"]) if together else apart
    figures = draw(fits, "scaling")
    marks = [f"threshold {level}" for level in levels]
    assert legend(figures["learning_curves"]) == ["a", INTERVAL, *marks]
    first = figures["learning_curves"].axes[0]
    assert len(lines(first, linestyle="-", marker="None")) == len(first.collections) == 1
    assert len(lines(first, marker="|")) == len(levels)
    assert legend(figures["thresholds"])[-2:] == marks[:2]
    assert len(figures["collapse"].axes) == 1
    names = [text.partition(":")[0] for text in legend(figures["scaling"])]
    assert names == [f"a threshold={level}" for level in levels]
    assert figures["scaling"].axes[0].get_ylabel().endswith("falls to the threshold")


def test_a_diverged_run_is_a_cross_and_leaves_the_fitted_curve_whole(draw, power_law):
    table = power_law(noise=0.1)
    table.loc[(table.n == 1024) & (table.seed == 0), "test_mse"] = np.inf
    figure = draw(fit(table, "test_mse", 0.3), "learning_curves")["learning_curves"]
    assert legend(figure) == ["all rows", INTERVAL, "some runs diverged", "threshold"]
    assert lines(figure.axes[0], marker="x")[0].get_xdata().tolist() == [1024]
    (fitted,) = lines(figure.axes[0], linestyle="-", marker="None")
    assert np.isfinite(fitted.get_xydata()).all()
    assert fitted.get_xdata().min() < 1024 < fitted.get_xdata().max()


def test_a_run_below_the_axis_is_marked_at_its_edge(draw, power_law):
    table = power_law(d=[8], noise=0.1).query("n < 5000").copy()
    table.loc[table.n == 4096, "test_mse"] = 1e-12
    (axes,) = draw(fit(table, "test_mse", 0.3))["learning_curves"].axes
    assert axes.get_ylim()[0] == pytest.approx(0.003)
    assert lines(axes, marker="v", markersize=3)[0].get_xdata().tolist() == [4096]


@pytest.mark.parametrize("rising", [False, True])
def test_seeds_that_stop_at_the_threshold_give_a_curve_through_n_star(draw, rising):
    """As `measure` runs them: no n has most of the seeds, so a median at each n has no points."""
    rows = [
        (d, d * d * 2.0 ** (seed + rung), seed, 0.1 * 2.0 ** ((rung - 0.5) * (1 if rising else -1)))
        for d in D
        for seed in range(7)
        for rung in (-1, 0, 1)
    ]
    table = pd.DataFrame(rows, columns=["d", "n", "seed", "score"])
    (found,) = fit(table, "score", 0.1, rising=rising)
    figure = draw([found])["learning_curves"]
    for axes, point in zip(figure.axes, found.points, strict=True):
        runs = table[table.d == point.d][["n", "score"]].to_numpy()
        assert np.vstack(axes.collections[0].get_segments()) == pytest.approx(runs)
        (fitted,) = lines(axes, linestyle="-", marker="None")
        assert [point.n_star, 0.1] in fitted.get_xydata().tolist()
        middle = runs[9:12]  # the median seed's
        n, score = fitted.get_data()
        assert n.min() < point.n_star < n.max()
        assert score == pytest.approx(np.interp(n, *middle.T), rel=0.13)
        (bar,) = lines(axes, marker="|")
        assert bar.get_xydata().tolist() == [[point.n_star_low, 0.1], [point.n_star_high, 0.1]]


@pytest.fixture
def family(power_law):
    parts = [power_law(seeds=6, noise=0.03, rng=r, r=r, method="$x^$") for r in (1, 2)]
    table = pd.concat(parts).assign(n=lambda t: t.n * t.r)
    (family,) = fit_laws(table, "test_mse", 0.3, ["c*d**k*r**j", "c*d**2*r"], by=["method"])
    return family


def test_a_right_law_is_flat(draw, family):
    figure = draw([family], "laws")["laws"]
    right, wrong = figure.axes
    assert legend(figure) == ["r=1", "r=2"]
    assert right.get_title().startswith("\\$x^\\$\nc*d**k*r**j\nnot rejected (p = ")
    assert wrong.get_title().endswith("c*d**2*r\nrejected (p < 0.0001)")
    for name in ("r=1", "r=2"):
        assert lines(right, label=name)[0].get_ydata() == pytest.approx(1, abs=0.05)
        ratios = lines(wrong, label=name)[0].get_ydata()
        assert ratios[-1] / ratios[0] == pytest.approx(3, rel=0.1)
    assert list(lines(right, linestyle=":")[0].get_ydata()) == [1, 1]
    expected = [
        np.array([p.n_star_low, p.n_star_high])
        / family.laws[1].predict(family.values(f, p.d)).value
        for f, p in family.usable
    ]
    assert bars(wrong) == pytest.approx(np.array(expected))


@pytest.mark.slow
def test_a_familys_figures_are_saved(family, tmp_path):
    assert tmp_path / "laws.svg" in save_figures([family], tmp_path, ["svg"])


def test_a_group_that_no_law_fits_has_no_panel(draw, power_law):
    table = pd.concat([power_law(method="a"), power_law(d=(8,), method="b")])
    figure = draw(fit_laws(table, "test_mse", 0.3, "c*d**k"), "laws")["laws"]
    assert [axes.get_title()[0] for axes in figure.axes] == ["a"]
    assert legend(figure) == [INTERVAL]
    figure.savefig(io.BytesIO())


@pytest.mark.slow
def test_the_commands_show_rates_and_laws(command, tmp_path):
    outcomes().rename(columns={"ok": "<i>$^$"}).to_csv(path := tmp_path / "t.csv", index=False)
    laws = ["--law", "c*d**k*threshold**j", "--law", "c*d**2*threshold**j"]
    options = [path, "--metric", "<i>$^$", "--direction", "rising", "--threshold", "0.5,0.8", *laws]
    status, _, messages = command("fit", *options, "--figures", tmp_path)
    assert status == 0
    assert "wrote: success_rates, scaling, collapse, thresholds, laws" in messages
    assert command("report", *options, "-o", tmp_path / "r.html")[0] == 0
    page = (tmp_path / "r.html").read_text()
    assert "<i>" not in page
    assert page.count("data:image/png") == 5
    for text in (
        "the chance of <i>$^$ rises to 0.5 or 0.8",
        "<th>corrected k</th>",
        "<p>The corrected k assumes",
        "Each n* with its interval",
        "<td>c*d**k*threshold**j</td>",
        "<li>all rows: the data can't tell",
        "<figcaption>The success rate",
        "<figcaption>n* divided by each law",
    ):
        assert text in html.unescape(page)


@pytest.mark.usefixtures("report_without_figures")
def test_the_report_takes_a_success_rate(power_law, command, tmp_path):
    power_law(d=(8, 12, 16), seeds=20, noise=1).to_csv(path := tmp_path / "t.csv", index=False)
    assert command("report", path, "--success-rate", 0.8, "-o", tmp_path / "r.html")[0] == 0
    page = (tmp_path / "r.html").read_text()
    assert "falls to 0.3 in 80% of runs" in page
    assert "The corrected k assumes" not in page  # three d are too few
