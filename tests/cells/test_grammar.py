"""Hydra's override grammar, interpolations, and sweep files as people type them."""

import json
from decimal import Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hierfeat import InputError
from hierfeat.cells.config.overrides import parse_overrides, spell
from hierfeat.sweeps.planning.definition import read_sweep
from hierfeat.sweeps.sweep import sweep_cells

SMALL = ["network=narrow", "d=8", "n=64"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def swept(key, *overrides, source=None):
    cells = sweep_cells(source, overrides)
    return sorted({(cell.config | cell.config["choices"])[key] for cell in cells})


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("seed=sort(range(0,10,4),reverse=true)", [0, 4, 8]),
        ("seed=sort(sweep=range(9,0,-4))", [1, 5, 9]),
        ("seed=shuffle(range(3))", [0, 1, 2]),
        ("seed=int(choice(1.5,'2'))", [1, 2]),
        ("seed=tag(a,b,choice(3,4))", [3, 4]),
        ("activation=glob(relu*)", ["relu", "relu_q2"]),
        ("activation=glob([relu*,abs],exclude=*q2)", ["abs", "relu"]),
        ("noise=range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("noise=range(0,0.9,0.3)", [0, 0.3, 0.6]),
    ],
)
def test_sweep_functions(override, expected):
    assert swept(override.partition("=")[0], *SMALL, override) == expected


NUMBERS = st.integers(-30, 30).map(Decimal) | st.integers(-99, 99).map(lambda x: Decimal(x) / 10)


def plain(number):
    return int(number) if "." not in str(number) else float(number)


@st.composite
def sweeps(draw):
    """An expression, and its plain meaning: a list of values, or None if it has none."""
    if draw(st.booleans()):
        start, stop, step = (draw(NUMBERS) for _ in range(3))
        text, values = f"range({start},{stop},{step})", []
        while (stop - (value := start + len(values) * step)) * step > 0:
            values.append(value)
    else:
        values = draw(st.lists(NUMBERS, min_size=2, max_size=4))
        text = f"choice({','.join(map(str, values))})"
    values = list(map(plain, values))
    for wrapper in draw(st.lists(st.sampled_from(["sort", "reverse", "shuffle", "float", "tag"]))):
        text = {"reverse": f"sort({text},reverse=true)", "tag": f"tag(a,{text})"}.get(
            wrapper, f"{wrapper}({text})"
        )
    return text, values or None


@given(sweeps())
def test_a_sweep_function_has_its_plain_meaning_or_is_refused(drawn):
    text, values = drawn
    if values is None:
        with pytest.raises(InputError, match="range"):
            parse_overrides([f"noise={text}"])
    else:
        assert sorted(parse_overrides([f"noise={text}"])["noise"]) == sorted(values)


WORDS = ["1", "-2", "0.5", "1e400", "nan", "null", "true", "a", "'a,b'", "''", "*", "d", "${d}"]
WORDS += ["${nothing}", "${oc.env:NO_SUCH}", "${", "???", "relu", "8"]
CALLS = ["range", "choice", "sort", "shuffle", "glob", "interval", "tag", "int", "float", "str"]
CALLS += ["bool", "ladder", "unknown"]
EXPRESSIONS = st.recursive(
    st.sampled_from(WORDS),
    lambda inner: st.tuples(
        st.sampled_from([*(f"{call}(%s)" for call in CALLS), "[%s]", "{a:%s}", "%s"]),
        st.lists(inner, max_size=3).map(",".join),
    ).map(lambda pair: pair[0] % pair[1]),
    max_leaves=4,
)
KEYS = ["d", "n", "seed", "noise", "activation", "+network.m1", "~seed", "keep", "stop.threshold"]
KEYS += ["tune.over", "store", "cluster", "cluster.workers", "function", "args", "target.link"]
KEYS += ["activation.coefficients", "trainer@x", "stop", "device", "trainer.n2", "validation"]


@given(st.sampled_from(KEYS), EXPRESSIONS)
@example("seed", "glob(*)")
@example("noise", "int(1e400)")
@example("noise", "(" * 5000)
def test_no_override_gives_a_traceback(key, text):
    try:
        assert sweep_cells(None, [f"{key}={text}"])
    except InputError as error:
        assert str(error)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text("a\\'\", $1", max_size=5),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("ab"), inner),
        max_leaves=4,
    )
)
def test_a_spelled_value_reads_back(value):
    assert parse_overrides([f"key={spell(value)}"]) == {"key": [value]}


def test_interpolations_are_resolved_or_refused(tmp_path, monkeypatch):
    (tmp_path / "s.yaml").write_text(
        "store: ${oc.env:SCRATCH}/p${target.power}\ntarget.power: 2\nd: ${oc.env:DS}\n"
        "network.m1: ${d}\nn: ladder(${d},64,2)\nstop.threshold: ${oc.env:LEVEL,0.3}\n"
        "cluster: slurm\ncluster.setup: ['echo ${HOME}', 'cd ${oc.env:SCRATCH}']"
    )
    monkeypatch.setenv("DS", "4,8")
    monkeypatch.delenv("SCRATCH", raising=False)
    with pytest.raises(InputError, match="'SCRATCH' not found"):
        read_sweep("s.yaml", [], [])
    monkeypatch.setenv("SCRATCH", "/scratch")
    sweep = read_sweep("s.yaml", [], [])
    assert str(sweep.store.path) == "/scratch/p2"
    assert sweep.cluster.setup == ["echo ${HOME}", "cd /scratch"]
    assert sweep.curves[0].rule.threshold == 0.3
    found = [(c.d, c.n, c.config["network"]["m1"]) for c in sweep.cells.values()]
    assert found == [(4, 4, 4), (4, 64, 4), (8, 8, 8), (8, 64, 8)]
    with pytest.raises(InputError, match="one value"):
        read_sweep("s.yaml", ["store=results_${d}"], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_means_what_it_looks_like(tmp_path, encoding):
    text = 'network: narrow\r\nd: 8,12\r\nn: ["64", "128"]\r\nseed:\u00a01\r\nnoise: "0.5"\r\n'
    (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
    typed = sweep_cells(None, ["network=narrow", "d=8,12", "n=64,128", "seed=1", "noise=0.5"])
    assert [cell.id for cell in sweep_cells("s.yaml")] == [cell.id for cell in typed]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("n: 1,024", "thousands"),
        ("noise: 0,3", "decimals with a point"),
        ("stop:\n\tthreshold: 0.3", "not tabs"),
        ("seed: ???", "asks for a value"),
        ("d: 8\nd: 12", "duplicate key d"),
        ("defaults: [base]", "trainer: ntk"),
        ("hydra: {launcher: {partition: a}}", "cluster=slurm"),
        ("experiment: mine", "name or file first"),
        ("d: ${seed}\nseed: ${d}", "can't be resolved"),
    ],
)
def test_a_doubtful_file_gets_its_cause_named(tmp_path, line, named):
    (tmp_path / "s.yaml").write_text(line)
    with pytest.raises(InputError, match=named):
        sweep_cells("s.yaml")


@pytest.mark.slow
def test_a_multirun_gives_the_cells_of_a_sweep(cli, tmp_path):
    grid = ["trainer=layerwise,ntk", "trainer.depth=2", "seed=sort(range(0,5,4),reverse=true)"]
    lines = cli("run", *SMALL, "-m", *grid, "hydra.verbose=true").stdout.splitlines()
    assert [json.loads(line)["seed"] for line in lines] == [4, 0, 4, 0]
    stored = {path.stem for path in tmp_path.glob("results/records/*/*")}
    assert stored == {cell.id for cell in sweep_cells(None, SMALL + grid)}
    assert "d: 8" in cli("run", "-m", "d=8,12", "--cfg", "job").stdout
