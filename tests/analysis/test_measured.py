"""`fit` reads a store as its measurements did."""

import io
import json
from dataclasses import replace

import pytest

from hierfeat.analysis import fit, read_curves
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


@pytest.mark.usefixtures("report_without_figures")
def test_report_honours_it(store, tmp_path):
    measure(store, 1, 0.1)
    page = tmp_path / "report.html"
    assert main(["report", str(store.path), "--threshold", "0.1", "-o", str(page)]) == 0
    assert "args.lr=tuned" in page.read_text()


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
