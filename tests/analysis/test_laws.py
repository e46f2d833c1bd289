"""`fit --law`: what it prints, and how it refuses a formula."""

import csv
import io
import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest

from hierfeat import InputError, fit_laws
from hierfeat.cells.cell import Cell
from hierfeat.store.records import Record, Store

D = (8, 12, 16, 24, 32)
POWER, BOTH = "c*d**k", "c*d**k*target.r**j"


def runs(n_star=lambda d, r: 2 * d**2 * r**1.5, d=D, r=(3,), seeds=8, noise=0.05):
    """test_mse is 0.3 * sqrt(n*/n), so n* grows as 1/threshold², and interpolation is exact."""
    rng, rows = np.random.default_rng(0), []
    for each, rank, seed in itertools.product(d, r, range(seeds)):
        centre = n_star(each, rank)
        crossing = centre * math.exp(noise * rng.standard_normal())
        for n in np.round(centre * 3.0 ** np.arange(-1.5, 3)):
            rows.append((each, int(n), seed, rank, 0.3 * math.sqrt(crossing / n)))
    return pd.DataFrame(rows, columns=["d", "n", "seed", "target.r", "test_mse"])


@pytest.fixture
def fit(command, tmp_path):
    """Run `hierfeat fit` on a table or a path, with these laws and further options."""

    def run(source, *laws, threshold=0.3, options=()):
        if isinstance(source, pd.DataFrame):
            source.to_csv(tmp_path / "runs.csv", index=False)
            source = tmp_path / "runs.csv"
        words = [f"--threshold={threshold}", *(f"--law={law}" for law in laws), *options]
        return command("fit", source, "--metric=test_mse", *words)

    return run


@pytest.fixture
def groups(fit):
    def run(source, *laws, threshold=0.3, options=()):
        status, out, messages = fit(
            source, *laws, threshold=threshold, options=[*options, "--json"]
        )
        assert status == 0, messages
        return json.loads(out)

    return run


@pytest.fixture
def refusal(fit):
    def run(*arguments, **options):
        status, out, messages = fit(*arguments, **options)
        assert (status, out) == (2, "")
        assert "Traceback" not in messages
        return messages

    return run


def check(law, **truth):
    """Each parameter is within twice its interval of the truth."""
    assert list(law["parameters"]) == list(truth)
    for name, x in law["parameters"].items():
        assert x["low"] < x["value"] < x["high"]
        assert 2 * x["low"] - x["value"] < truth[name] < 2 * x["high"] - x["value"]
        assert x["high"] - x["low"] < abs(truth[name])


def test_json_has_the_keys_of_a_point_a_group_and_a_law(groups):
    (group,) = groups(runs(), "c*d", POWER)
    for point in group["points"]:
        assert point["n_star_low"] < point["n_star"] < point["n_star_high"]
    assert group["k_corrected_high"] - group["k_corrected_low"] > group["k_high"] - group["k_low"]
    assert group["k_corrected_low"] < group["k_corrected"] < group["k_corrected_high"]
    wrong, right = group["laws"]
    assert (wrong["formula"], right["formula"]) == ("c*d", POWER)
    assert (wrong["rejected"], right["rejected"]) == (True, False)
    assert 0 <= wrong["p_value"] < 0.01 < right["p_value"] <= 1
    check(right, c=2 * 3**1.5, k=2)
    for name, key in (("k", "k"), ("c", "prefactor")):
        same = {"value": group[key], "low": group[f"{key}_low"], "high": group[f"{key}_high"]}
        assert right["parameters"][name] == pytest.approx(same, rel=1e-5)


def test_the_keys_are_there_without_a_law_or_a_fourth_d(groups):
    (group,) = groups(runs(d=D[:3]))
    assert group["laws"] == []
    assert group["k_corrected"] is group["k_corrected_low"] is group["k_corrected_high"] is None
    assert group["prefactor"] > 0


def test_a_column_that_a_law_names_separates_no_groups(groups):
    table = runs(r=(2, 3, 5))
    apart = groups(table, POWER)
    assert [group["group"] for group in apart] == [{"target.r": r} for r in (2, 3, 5)]
    (group,) = groups(table, BOTH)
    assert group.keys() >= apart[0].keys()
    assert group["k"] is group["prefactor"] is group["k_corrected"] is None
    assert "target.r" not in group["group"]
    assert group["rows"] == len(table)
    assert [(x["target.r"], x["d"]) for x in group["points"]] == [*itertools.product((2, 3, 5), D)]
    check(group["laws"][0], c=2, k=2, j=1.5)


@pytest.mark.parametrize("name", ["width", "x"])
def test_a_point_gives_a_variable_that_is_named_as_one_of_its_own_keys(groups, name):
    table = runs(r=(3, 5)).rename(columns={"target.r": name})
    (group,) = groups(table, f"c*d**k*{name}**j")
    for point, value in zip(group["points"], [3] * 5 + [5] * 5, strict=True):
        assert value in point.values()


def test_other_columns_still_separate_groups(groups):
    slow = runs(lambda d, r: d**3 * r, r=(2, 4)).assign(method="slow")
    first, second = groups(pd.concat([runs(r=(2, 4)).assign(method="fast"), slow]), BOTH)
    assert (first["group"], second["group"]) == ({"method": "fast"}, {"method": "slow"})
    check(first["laws"][0], c=2, k=2, j=1.5)
    check(second["laws"][0], c=1, k=3, j=1)


def test_several_thresholds_make_one_group(groups):
    (group,) = groups(runs(), "c*d**k*threshold**j", threshold="0.2,0.3,0.4")
    assert group["k"] is None
    points = [(x["threshold"], x["d"]) for x in group["points"]]
    assert points == [*itertools.product((0.2, 0.3, 0.4), D)]
    assert group["laws"][0]["parameters"]["j"]["value"] == pytest.approx(-2)


@pytest.mark.parametrize("bend", [0, 6])
def test_thresholds_whose_crossings_move_as_one_do_not_narrow_k(groups, bend):
    table = runs(lambda d, r: d**2 * math.exp(bend / d))
    (alone,) = groups(table)
    (group,) = groups(table, "c*d**k/threshold**2", threshold="0.2,0.3,0.4")
    k = group["laws"][0]["parameters"]["k"]
    assert k["high"] - k["low"] > 0.9 * (alone["k_high"] - alone["k_low"])


def test_a_law_that_leaves_out_a_varying_threshold_is_told_so(fit):
    assert "threshold" in fit(runs(), POWER, threshold="0.2,0.4")[2]


def test_a_law_predicts_for_each_value_of_its_variables(groups, fit):
    table, options = runs(r=(2, 4)), ["--predict", 100, 1000]
    (group,) = groups(table, BOTH, options=options)
    predictions = group["laws"][0]["predictions"]
    assert [(x["d"], x["target.r"]) for x in predictions] == [
        (100, 2),
        (100, 4),
        (1000, 2),
        (1000, 4),
    ]
    for x in predictions:
        miss = math.log(x["n_star"] / (2 * x["d"] ** 2 * x["target.r"] ** 1.5))
        assert abs(miss) < math.log(x["n_star_high"] / x["n_star_low"]) < 0.5
    text = fit(table, BOTH, "c*d", options=[*options, "--table=predictions"])[1]
    assert text.count(f"by {BOTH}") == 4
    assert text.count("by c*d (rejected)") == 2


def test_csv_has_a_laws_predictions_as_the_other_formats_do(fit):
    options = ["--predict", 1000, "--table=predictions", "--format=csv"]
    assert "a*d**2+b*d" in fit(runs(), "a*d**2+b*d", options=options)[1]


def test_python_predicts_at_any_values():
    (family,) = fit_laws(runs(r=(2, 4), noise=0), "test_mse", 0.3, BOTH)
    (law,) = family.laws
    assert law.predict({"d": 100, "target.r": 9}).value == pytest.approx(2 * 100**2 * 27)
    with pytest.raises(InputError, match=r"needs a value of target\.r"):
        law.predict({"d": 100})


def test_every_format_gives_the_same_laws(fit, groups):
    table, laws = runs(r=(2, 4)), [BOTH, "c*d^2"]
    right, _ = groups(table, *laws)[0]["laws"]
    text, latex, tidy = (
        fit(table, *laws, options=["--table=laws", f"--format={kind}"])[1]
        for kind in ("text", "latex", "csv")
    )
    rows = list(csv.DictReader(io.StringIO(tidy)))
    expected = [(BOTH, name, "false") for name in "ckj"] + [("c*d^2", "c", "true")]
    assert [(x["formula"], x["parameter"], x["rejected"].lower()) for x in rows] == expected
    for row, (name, x) in zip(rows, right["parameters"].items(), strict=False):
        assert {key: float(row[key]) for key in x} == pytest.approx(x)
        shown = "{} = {value:.3g} [{low:.3g}, {high:.3g}]".format(name, **x)
        assert shown in text
        assert shown in latex
    for table in (text, latex):
        assert "not rejected (p = " in table
        assert table.count("rejected") == 2
    assert r"c*d\textasciicircum{}2" in latex
    assert {line.count(" & ") for line in latex.splitlines() if line.endswith(r"\\")} == {3}


def test_csv_points_carry_their_values(fit):
    options = ["--table=points", "--format=csv"]
    out = fit(runs(r=(2, 4)), BOTH, threshold="0.2,0.3", options=options)[1]
    table = pd.read_csv(io.StringIO(out))
    assert len(table.drop_duplicates(["target.r", "threshold", "d"])) == len(table) == 20
    assert (table.n_star_low < table.n_star).all()
    assert (table.n_star < table.n_star_high).all()


def test_a_narrow_interval_is_printed_with_enough_digits(fit):
    text = fit(runs(noise=0.001), POWER, options=["--table=laws"])[1]
    low, high = text.split("k = ")[1].split("[")[1].strip("]\n").split(", ")
    assert float(low) < float(high)


def test_laws_that_cannot_be_told_apart_are_named(fit, groups):
    laws = [POWER, "a*d*log(d)+b*d", "c*d**2"]
    table = runs(lambda d, r: d * math.log(d), d=(64, 80, 96, 128))
    doubt = "can't tell c*d**k from a*d*log(d)+b*d:"
    assert doubt in fit(table, *laws)[2]
    assert any(doubt in text for text in groups(table, *laws)[0]["warnings"])
    wide = runs(lambda d, r: d * math.log(d), d=(8, 64, 512, 4096, 32768))
    assert "can't tell" not in fit(wide, *laws)[2]


def test_one_seed_fits_a_law_but_cannot_test_it(groups):
    (group,) = groups(runs(seeds=1), POWER)
    (law,) = group["laws"]
    assert law["p_value"] is law["rejected"] is None
    assert law["parameters"]["k"]["low"] < law["parameters"]["k"]["high"]
    assert any("two seeds" in text for text in group["warnings"])


def test_a_group_with_too_few_points_spoils_no_other(groups):
    table = pd.concat([runs().assign(method="long"), runs(d=D[:2]).assign(method="short")])
    long, short = groups(table, POWER)
    assert long["laws"][0]["rejected"] is False
    assert (short["laws"][0]["parameters"], short["laws"][0]["rejected"]) == ({}, None)
    assert any("needs 3 points" in text for text in short["warnings"])


@pytest.mark.parametrize(
    ("formula", "n_star", "truth"),
    [
        (POWER, lambda d: 1e9 * d, {"c": 1e9, "k": 1}),
        (POWER, lambda d: 1e-9 * d**4, {"c": 1e-9, "k": 4}),
        (POWER, lambda d: 1e9 / d**1.5, {"c": 1e9, "k": -1.5}),
        ("a*d+b*d**4", lambda d: 10 * d + 1e-9 * d**4, {"a": 10, "b": 1e-9}),
        ("a+b*d**k", lambda d: 1e9 + 300 * d**2, {"a": 1e9, "b": 300, "k": 2}),
        ("a*d*log(d)+b*d", lambda d: d * (math.log(d) - 5), {"a": 1, "b": -5}),
        ("a*d+b", lambda d: 1e9 * (d - 700), {"a": 1e9, "b": -7e11}),
        ("a+b*d", lambda d: 1e9 - 5e4 * d, {"a": 1e9, "b": -5e4}),
        ("c*(d+b)**k", lambda d: (d - 800) ** 2, {"c": 1, "b": -800, "k": 2}),
        ("c*(d-b)**k", lambda d: (d - 800) ** 2, {"c": 1, "b": 800, "k": 2}),
        ("c*exp(a*d)", lambda d: 100 * math.exp(d / 1000), {"c": 100, "a": 0.001}),
        ("c*2**(a*d)", lambda d: 100 * 2 ** (d / 1000), {"c": 100, "a": 0.001}),
        ("exp(c)*d**k", lambda d: 1e-9 * d**4, {"c": math.log(1e-9), "k": 4}),
        ("max(a*d,b*d**2)", lambda d: max(3500 * d, d**2), {"a": 3500, "b": 1}),
        ("-c*d**k", lambda d: 1e9 * d, {"c": -1e9, "k": 1}),
    ],
)
def test_parameters_may_be_tiny_huge_or_negative(groups, formula, n_star, truth):
    table = runs(lambda d, r: n_star(d), d=(1000, 1500, 2000, 4000, 8000, 16000), noise=0.02)
    check(groups(table, formula)[0]["laws"][0], **truth)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("c*d**", "can't be read"),
        ("c*d*log(d", "never closed"),
        ("c d", "can't be read"),
        ("2d", "can't be read"),
        ("", "can't be read"),
        ("n=c*d**k", "can't be read"),
        ("c*d*ln(d)", "ln(d)"),
        ("c(d+1)", "c(d + 1)"),
        ("c*d*log()", "arguments"),
        ("cd**k", "Put * between"),
        ("c*d*logd", "logd, which is no column"),
        ("c*d**alpha", "a parameter is a single letter"),
        ("c*d**k*traget.r**j", "Did you mean target.r?"),
        ("c*d**k*target.rank**j", "Did you mean target.r?"),
        ("c*d**k/treshold", "Did you mean threshold?"),
        ("c*d**k*r**j", "Write target.r for the column"),
        ("c*n", "n, which is a column but no setting"),
        ("c*d*seed", "seed, which is a column but no setting"),
        ("c*d*test_mse", "test_mse, which is a column but no setting"),
        ("c*d*method", "method, which is mine, and not a number"),
        ("a*b*d**k", "leaves a and b free"),
        ("c*d**k*q**j", "more parameters than the points can fix"),
        ("c*d**k*threshold**j", "threshold has one value only"),
        ("a+b*d+c*d**2+e*d**3+f*d**4", "has 5 parameters, so it needs 6 points"),
        ("c*log(d/16)", "isn't a positive number"),
        ("c*d/0", "can't be read|isn't a positive number"),
        ("c*d**k*9**9**9", "can't be read"),
        ("c*d**k*10**400", "can't be read"),
        ("c*d**(k//2)", "can't be read"),
        ("c*d*(-1)**0.5", "can't be read|isn't a positive number"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(refusal, formula, cause):
    messages = refusal(runs().assign(method="mine"), formula).replace(f"--law {formula}", "", 1)
    assert any(each in messages.split("Write it as in")[0] for each in cause.split("|")), messages
    assert not any(word in messages for word in ("lambda", "ufunc"))


def test_a_law_whose_best_fit_is_at_infinity_does_not_converge(refusal):
    # a*(d**k-1) comes ever nearer to a logarithm as k falls to 0.
    table = runs(lambda d, r: 100 * math.log(d), noise=0)
    assert "doesn't converge" in refusal(table, "a*(d**k-1)")


def test_a_parameter_that_runs_away_is_refused(refusal):
    table = runs(lambda d, r: d**2)  # which a law that levels off can only approach as a line
    messages = refusal(table, "a*d/(b+d)")
    assert "doesn't converge" in messages or "leaves a and b free" in messages


@pytest.fixture(params=["store", "export"])
def swept(request, cell, command, tmp_path):
    """The records of real cells that differ in target.r, or their export."""
    store = Store(tmp_path / "results")
    store.create()
    for d, n, seed, r, mse in runs(d=D[:4], r=(2, 3), seeds=2).itertuples(index=False):
        config = cell(f"d={d} target.r={r}").config | {"n": n, "seed": seed}
        store.write(Record(Cell(config).id, config, {"test_mse": mse}))
    if request.param == "store":
        return store.path
    (tmp_path / "export.csv").write_text(command("export", store.path)[1])
    return tmp_path / "export.csv"


def test_a_stores_columns_never_become_parameters(swept, groups, refusal):
    (group,) = groups(swept, BOTH)
    assert list(group["laws"][0]["parameters"]) == ["c", "k", "j"]
    assert "Write target.r for the column" in refusal(swept, "c*d**k*r**j")
    assert "Write target.r for" in refusal(swept, "r*d**k", options=["--where", "target.r=2"])
    assert "Did you mean target.r?" in refusal(swept, "c*d**k*target.rr**j")
    assert "target.power has one value only" in refusal(swept, "c*d**k*target.power**j")


@pytest.mark.parametrize(
    "formula",
    [
        "open({path!r},'w')",
        "__import__('pathlib').Path({path!r}).touch()",
        "eval('c*d')",
        "c*d.__class__",
        "(lambda: c*d)()",
        "[c*d][0]",
        "c*d if d else 1",
    ],
)
def test_a_formula_is_never_run_as_python(refusal, tmp_path, formula):
    assert "--law" in refusal(runs(), formula.format(path=str(tmp_path / "made")))
    assert not (tmp_path / "made").exists()
