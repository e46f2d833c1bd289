"""`fit` reads a store as its measurements did."""

import io
import json
from dataclasses import replace

import pytest

from hierfeat.analysis import fit, fit_beta, read_curves
from hierfeat.analysis.estimation.families import fit_laws
from hierfeat.cells.cell import Cell, config_columns
from hierfeat.cells.options import catalogue
from hierfeat.cli.main import main
from hierfeat.errors import InputError
from hierfeat.store.measurements import (
    FIRST_PILOT_SEED,
    TUNED,
    StoredMeasurement,
    stored_measurements,
)
from hierfeat.store.records import Record, Store

D = (8, 16, 32)


def config(d, n, seed, function="mine.run", **args):
    part = {"_target_": function, "sha256": "abc"}
    cell = {"d": d, "n": n, "seed": seed, "function": part, "args": {"width": 4} | args}
    return cell | {"choices": {"function": function}}


def run(store, rates, k, seeds=(0, 1), **settings):
    """Curves that cross 0.1 at 10 d^k."""
    for d in rates:
        for seed in seeds:
            for n in (round(10 * d**k * 1.5**rung) for rung in range(-3, 4)):
                cell = Cell(config(d, n, seed, lr=rates[d], **settings))
                store.write(Record(cell.id, cell.config, {"error": d**k / n}))


def measure(store, k, threshold, over=("args.lr",)):
    rates = {d: threshold / d**0.5 for d in D}
    run(store, rates, k)
    run(store, rates, 3, [FIRST_PILOT_SEED])
    run(store, dict.fromkeys(D, 0.9), 3, [FIRST_PILOT_SEED + 1])
    columns = config_columns(config(1, 1, 0))
    settings = {x: v for x, v in columns.items() if x not in ("d", "n", "seed", *over)}
    chosen = {d: [rates[d], 4][: len(over)] for d in D}
    note = StoredMeasurement(settings, over, chosen, "error", threshold, False)
    note.save(store)
    return note


def exponents(source, threshold=0.1, **options):
    fits = fit(source, "error", threshold, on_note=options.pop("on_note", print), **options)
    return {each.curves.name: each.k and round(each.k, 2) for each in fits}


@pytest.fixture
def store(tmp_path):
    (store := Store(tmp_path / "results")).create()
    return store


@pytest.mark.parametrize("over", [("args.lr",), ("args.lr", "args.width")])
def test_the_chosen_rows_are_one_group_without_the_pilots(store, over):
    measure(store, 1, 0.1, over)
    notes = []
    assert exponents(store, on_note=notes.append) == {"mine.run": 1}
    assert len(notes) == 1 and "args.lr=tuned" in notes[0] and "pilot runs left out: 42" in notes[0]
    (curves,) = read_curves(store, "error", on_note=print)
    assert [curves.settings[key] for key in over] == [TUNED] * len(over)


def test_other_rows_stay_as_they_are(store):
    rates = measure(store, 1, 0.1).chosen
    run(store, dict.fromkeys(D, 0.5), 2)
    run(store, dict.fromkeys(D, rates[8][0]), 1.5, [0, FIRST_PILOT_SEED], function="mine.other")
    run(store, dict.fromkeys(D, rates[8][0]), 0.5, [FIRST_PILOT_SEED], extra=1)
    assert sorted(exponents(store).values()) == [0.5, 1, 1.5, 2]
    assert exponents(store, where={"args.lr": TUNED}) == {"mine.run": 1}
    assert exponents(store, where={"args.lr": 0.5}) == {"mine.run": 2}


def test_the_note_of_the_threshold_is_preferred_and_then_the_newest(store):
    first = measure(store, 1, 0.1)
    measure(store, 2, 0.125)
    assert [exponents(store, level) for level in ("0.1", 0.125, 0.11)] == [
        {"mine.run": k} for k in (1, 2, 2)
    ]
    first.save(store)
    assert exponents(store, 0.11) == {"mine.run": 1}
    assert stored_measurements([store])[0] == first and len(stored_measurements([store])) == 2


def test_a_tuned_key_that_the_user_names_keeps_its_values(store):
    rates = {values[0] for values in measure(store, 1, 0.1).chosen.values()}
    for options in ({"by": ["args.lr"]}, {"variables": ["args.lr"]}):
        groups = read_curves(store, "error", on_note=print, **options)
        assert {curves.settings["args.lr"] for curves in groups} == rates
    groups = read_curves(store, "error", on_note=print, axis="args.lr")
    assert {curves.d[0] for curves in groups} == rates
    assert exponents(store, tune_over=["args.lr"], tune_by="seconds", tune_rising=False) == {
        "mine.run": 1
    }
    (family,) = fit_laws(store, "error", 0.1, "c*args.lr**k", on_note=print)
    assert len(family.usable) == 3
    assert len(exponents(store, where={"args.lr": min(rates)})) == 1


def test_a_note_gives_the_direction_of_its_own_rows(store):
    run(store, dict.fromkeys(D, 0.5), 1, [0, FIRST_PILOT_SEED])
    run(store, dict.fromkeys(D, 0.5), 1, function="mine.other")
    settings = {"function": "mine.run", "args.lr": 0.5}
    StoredMeasurement(settings, (), {}, "error", 0.1, True, stated=True).save(store)
    own, other = ({"where": {"function": name}} for name in ("mine.run", "mine.other"))
    (curves,) = read_curves(store, "error", **own)  # a note would be a warning, and fail
    assert curves.rising and len(curves.starts) == 6
    assert not read_curves(store, "error", rising=False, **own)[0].rising
    assert not read_curves(store, "error", **other)[0].rising
    StoredMeasurement(settings, (), {}, "error", 0.1, True).save(store)  # which it only guessed
    assert not read_curves(store, "error", **own)[0].rising


def test_an_export_gives_the_same_k(store, tmp_path, capsys):
    measure(store, 1, 0.1)
    run(store, dict.fromkeys(D, 0.5), 2)
    assert main(["export", str(store.path)]) == 0
    (tmp_path / "table.csv").write_text(text := capsys.readouterr().out)
    assert len(io.StringIO(text).readlines()) == 1 + len(list(store.records(print)))
    assert exponents(tmp_path / "table.csv") == exponents(store)
    exported, stored = (
        fit(x, "error", 0.1, on_note=print) for x in (tmp_path / "table.csv", store)
    )
    assert [x.tuned for x in exported] == [x.tuned for x in stored] != [{}, {}]


@pytest.mark.usefixtures("report_without_figures")
def test_report_honours_it(store, tmp_path):
    measure(store, 1, 0.1)
    page = tmp_path / "report.html"
    assert main(["report", str(store.path), "-o", str(page)]) == 0
    assert "args.lr=tuned" in (text := page.read_text()) and "error falls to 0.1 scales" in text
    assert "tuned on separate pilot seeds, to 0.0353553, 0.025 and 0.0176777 at d = 8, 16" in text
    assert "We used 42 runs" in text  # and none of the 42 pilots


def test_a_fit_knows_the_goal_and_gives_the_chosen_values(store, command):
    note, notes = measure(store, 1, 0.1), []
    (found,) = fit(store, on_note=notes.append)
    assert (found.curves.metric, found.threshold, round(found.k, 2)) == ("error", 0.1, 1)
    assert found.tuned["args.lr"].values == {d: rate for d, (rate,) in note.chosen.items()}
    assert found.tuned["args.lr"].exponent == pytest.approx(-0.5)
    assert [x.beta for x in fit_beta(store, on_note=notes.append)] == pytest.approx([1, 1, 1])
    answer = command("fit", store.path)
    assert answer == command("fit", store.path, "--metric", "error", "--threshold", 0.1)
    assert "args.lr ~ d^-0.50 [-0.50, -0.50]  0.0353553  0.025" in answer[1]
    points = command("fit", store.path, "--table", "points", "--format", "csv")[1].splitlines()
    assert points[0].endswith(",tuned.args.lr") and points[2].endswith(",0.025")
    assert "tuned for" not in answer[2]
    other = command("fit", store.path, "--threshold", 0.2)[2]
    assert "tuned for --metric error --threshold 0.1," in other


def test_it_knows_the_success_rate_and_the_axis_unless_it_is_told_the_whole_goal(store):
    for width in (2, 4, 8):
        run(store, {8: 0.5}, 1, width=width)
    settings = {"function": "mine.run", "d": 8}
    note = StoredMeasurement(settings, (), {}, "error", 0.1, False, axis="args.width")
    replace(note, success_rate=0.75).save(store)
    (found,) = fit(store)
    assert (found.success_rate, found.curves.axis) == (0.75, "args.width")
    assert {(x.success_rate, x.curves.axis) for x in fit(store, "error", 0.1)} == {(None, "d")}
    note.save(store)
    with pytest.raises(InputError, match="several goals"):
        fit(store)
    assert fit(store, success_rate=0.75)[0].curves.axis == "args.width"


@pytest.mark.usefixtures("report_without_figures")
def test_a_note_that_may_lack_its_success_rate_gives_no_goal(store):
    measure(store, 2, 0.1)
    (path,) = (store.path / "measurements").iterdir()
    path.write_text(path.read_text().replace('"success_rate": null, ', ""))
    with pytest.raises(InputError, match="Give --metric"):
        fit(store.path)
    assert list(exponents(store.path).values()) == [2]


def test_among_several_goals_it_asks(store, command, tmp_path):
    first = measure(store, 1, 0.1)
    replace(first, metric="eror", over=()).save(store)  # a measurement that was mistyped
    assert "falls to 0.1\n" in command("fit", store.path)[1]
    run(store, dict.fromkeys(D, 0.5), 2, function="mine.other")
    StoredMeasurement({"function": "mine.other"}, (), {}, "error", 0.2, False).save(store)
    for words in (["fit"], ["fit", "--metric=error"], ["report", "-o", tmp_path / "r.html"]):
        status, out, error = command(*words, store.path)
        assert (status, out) == (2, "")
        assert error.endswith("--metric error --threshold 0.1; --metric error --threshold 0.2.\n")
    assert "falls to 0.2\n" in command("fit", store.path, "--where", "function=mine.other")[1]
    assert "falls to 0.2\n" in command("fit", store.path, "--threshold", 0.2)[1]


def test_the_figure_of_the_tuning_has_the_pilots_and_the_choice(store, draw):
    rates = {d: rate for d, (rate,) in measure(store, 1, 0.1).chosen.items()}
    run(store, dict.fromkeys(D, 0.03), 3.5, [FIRST_PILOT_SEED])
    run(store, dict.fromkeys(D, 0.04), 2, [FIRST_PILOT_SEED], function="mine.other")
    fits = fit(store, where={"function": "mine.run"}, on_note=print)
    pilots, choices = draw(fits)["tuning"].axes
    for d in D:
        (line,) = (x for x in pilots.lines if x.get_label() == f"$d$ = {d}")
        expected = {rates[d]: 10 * d**3, 0.03: 10 * d**3.5, 0.9: 10 * d**3}
        assert dict(line.get_xydata().tolist()) == pytest.approx(expected)
    *points, line = choices.lines
    assert dict(x.get_xydata()[0].tolist() for x in points) == rates
    assert line.get_ydata() == pytest.approx([rates[8], rates[32]])
    assert "tuning" not in draw(fit(store, by=["args.lr"], on_note=print))


def test_a_note_outlives_the_addition_of_a_key(store, monkeypatch):
    measure(store, 1, 0.1)
    monkeypatch.setattr(catalogue, "omitted_keys", lambda group, choice: {"later": 3})
    assert exponents(store) == {"mine.run": 1}


def test_pilots_alone_are_not_fitted(store):
    note = measure(store, 1, 0.1)
    for record in list(store.records(print)):
        if record.config["seed"] < FIRST_PILOT_SEED:
            store.remove(record.id)
    replace(note, chosen={}).save(store)
    with pytest.raises(InputError, match="only a measurement's pilot runs"):
        exponents(store)


@pytest.mark.parametrize(
    ("change", "message"), [({"format": 2, "chosen": 0}, "newer"), ({"chosen": 0}, "damaged")]
)
def test_a_note_that_cannot_be_read_is_refused(store, change, message):
    measure(store, 1, 0.1)
    (path,) = store.path.glob("measurements/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        exponents(store)
