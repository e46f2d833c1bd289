import json

import numpy as np
import pandas as pd
import pytest

from hierfeat.analysis import Layout, fit, read_curves
from hierfeat.errors import InputError


@pytest.fixture
def table(power_law):
    return pd.concat(
        [power_law(3, method="deep net", lr=0.01), power_law(4, method="kérnel", lr=1.5)]
    ).round({"test_mse": 3})


def read(source, **options):
    notes = []
    groups = read_curves(source, "test_mse", on_note=notes.append, **options)
    return [(c.group, c.d.tolist(), c.n.tolist(), c.value.tolist()) for c in groups], notes


def csv(table, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def spelled(table, spell):
    return table.assign(n=table.n.map(spell))


SAVINGS = {
    "tabs": lambda t: csv(t, sep="\t"),
    "spaces": lambda t: csv(t, sep=" "),
    "decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "BOM and CRLF": lambda t: csv(t, lineterminator="\r\n").encode("utf-8-sig"),
    "CR": lambda t: csv(t, lineterminator="\r"),
    "UTF-16": lambda t: csv(t, sep="\t").encode("utf-16"),
    "UTF-16 without a BOM": lambda t: csv(t).encode("utf-16-be"),
    "Windows-1252": lambda t: csv(t).encode("cp1252"),
    "title": lambda t: "Errors by d, n, seed\n\n" + csv(t),
    "empty rows": lambda t: csv(t).replace("\n", "\n\n,,,,,\n"),
    "headers": lambda t: csv(t.set_axis(["D", " N ", "Seed", "Test MSE", "Method", "LR"], axis=1)),
    "column order": lambda t: csv(t.iloc[::-1, ::-1]),
    "index": lambda t: csv(t, index=True),
    "two files joined": lambda t: csv(t[:50]) + csv(t[50:]),
    "exponents": lambda t: csv(spelled(t, "{:.6e}".format)),
    "thousands commas": lambda t: csv(spelled(t, "{:,}".format)),
    "thousands points": lambda t: csv(
        spelled(t, lambda n: f"{n:,}".replace(",", ".")), sep=";", decimal=","
    ),
    "thousands spaces": lambda t: csv(spelled(t, lambda n: f"{n:,}".replace(",", "\u202f"))),
    "three decimals": lambda t: csv(t.astype({"d": float, "n": float}), float_format="%.3f"),
    "JSON Lines": lambda t: "// runs\n" + t.to_json(orient="records", lines=True),
    "JSON array": lambda t: json.dumps(t.to_dict("records")),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_as_people_save_it(table, tmp_path, saving):
    content = SAVINGS[saving](table)
    (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
    assert read(tmp_path / "t") == read(table)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_subscript_in_a_name_is_kept(power_law, tmp_path, encoding):
    table = pd.concat([power_law(method="He₃"), power_law(method="He₄")])
    (tmp_path / "t").write_bytes(csv(table).encode(encoding))
    groups, _ = read(tmp_path / "t")
    assert [group for group, *_ in groups] == [{"method": "He₃"}, {"method": "He₄"}]


def test_text_that_is_cut_within_a_character_is_refused(table, tmp_path):
    (tmp_path / "t").write_bytes(csv(table).encode("utf-16")[:-1])
    with pytest.raises(InputError, match="isn't text"):
        read(tmp_path / "t")


HEADER = "d,n,seed,test_mse\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        ("PK\x03\x04", "isn't text"),
        ("dim,n,test_mse\n8,1,1", "no column 'd'.\nGive --d-column one of: dim, n"),
        ("d,N,n,test_mse\n8,1,1,1", "'N' and 'n' are ambiguous"),
        ("d,n,n,test_mse\n8,1,1,1", "two columns are named 'n'"),
        (HEADER + '8,"1,024",0,1', "line 2 has '1,024' in column 'n', which is ambiguous"),
        (HEADER + "8,1.024,0,0.5", "'1.024' .* ambiguous"),
        (HEADER + "8,500,0,0.5\n8,1.000,0,0.4", "'1.000' .* ambiguous"),
        (HEADER + '8,1,0,0.5\n8,2,0,"1,024"', "'1,024' .* ambiguous"),
        (HEADER + "8,64,0,0,5", "line 2, has 5 cells"),
        (HEADER + '8,"64,0,1\n8,128,0,1\n', "quotation mark"),
        (HEADER + "\n8,4k,0,0.5", "line 3 has '4k' .* isn't a number"),
        (HEADER + "8,0,0,0.5", "line 2 has n=0"),
        (HEADER + "8,64,0,nan", "no row has a finite"),
        (HEADER + "8,64,0,0.5\n8,64,0,0.4", "lines 2 and 3 have the same settings"),
        ('{"d": 8}\n{"d": ', "line 2, isn't a whole JSON object"),
    ],
)
def test_a_bad_file_gets_its_cause_named(tmp_path, content, message):
    (tmp_path / "t").write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "t")


def test_options_settle_what_is_ambiguous(tmp_path):
    (tmp_path / "t").write_text('dim,N,n,run,test_mse\n8,5,"1,024",0,1')
    for mark, n in ((".", 1024), (",", 1.024)):
        assert read(tmp_path / "t", layout=Layout("dim", "n", "run", mark))[0][0][2] == [n]


def test_missing_values_are_counted(power_law):
    table = power_law().astype(object)
    table.loc[:3, "test_mse"] = ["", "#N/A", np.inf, None]
    table.loc[4, "n"] = None
    notes = []
    (curves,) = read_curves(table, "test_mse", on_note=notes.append)
    assert (curves.missing, len(curves.n)) == (3, len(table) - 4)
    assert np.isinf(curves.value).sum() == 1  # infinity is a run that diverged
    assert "d or n: 1 of 108" in notes[0]
    assert "test_mse: 3 of 108" in notes[1]


def test_copies_and_means_are_not_extra_seeds(power_law):
    table = power_law()
    groups, notes = read(pd.concat([table, table[:2], table[:9].assign(seed="mean")]))
    assert groups == read(table)[0]
    assert len(notes) == 2


def test_a_setting_splits_even_when_it_hides_behind_the_seeds(power_law):
    table = power_law(seeds=4)
    groups, _ = read(table.assign(lr=np.where(table.seed < 2, 0.1, 0.2), method="a"), by=["method"])
    assert [group for group, *_ in groups] == [{"method": "a", "lr": x} for x in (0.1, 0.2)]


def test_labels_show_a_second_difference(power_law):
    tables = [power_law(trainer="a", noise_level=0), power_law(trainer="b", noise_level=1)]
    assert read(pd.concat(tables))[0][1][0] == {"trainer": "b", "noise_level": 1}


def test_other_measurements_are_named_and_split_nothing(power_law):
    table = power_law()
    groups, notes = read(table.assign(wall_time=np.random.default_rng(0).random(len(table))))
    assert groups == read(table)[0]
    assert "wall_time" in notes[0]


def test_settings_that_follow_d_or_n_are_named(power_law):
    table = power_law()
    groups, notes = read(table.assign(width=4 * table.d))
    assert len(groups) == 4
    assert "--ignore width" in notes[0]
    with pytest.raises(InputError, match="--ignore batch"):
        read(table.assign(batch=table.n // 8))
    assert read(table.assign(batch=table.n // 8), ignore=["batch"]) == read(table)


def test_the_direction_of_an_unknown_metric(power_law):
    table = power_law().set_index(["d", "n", "seed"])
    (result,) = fit(table.assign(score=-np.log(table.test_mse)), "score", -np.log(0.3))
    assert (result.curves.rising, result.k) == (True, pytest.approx(3))
    with pytest.raises(InputError, match="--direction"):
        fit(table.assign(score=1), "score", 0.5)


@pytest.mark.parametrize(
    ("row", "rule"),
    [
        ("| {} | {} | {} |", "|----:|:---:|-----|"),
        ("| {} | {} | {} |", "| :- | -: | :-: |"),
        ("| {} | {} | {} |", "+-----+-----+-----+"),
        ("{} | {} | {}", "--- | --- | ---"),
        ("{}  {}  {}", "---  ---  ---"),
    ],
)
def test_a_printed_table(row, rule, tmp_path):
    lines = [row.format(d, n, d**2 / n) for d in (8, 16, 32) for n in (64, 256, 1024, 4096, 16384)]
    (path := tmp_path / "printed.md").write_text(
        "\n".join([row.format("d", "n", "error"), rule, *lines, rule])
    )
    assert fit(path, "error", 0.25, on_note=print)[0].k == pytest.approx(2)
