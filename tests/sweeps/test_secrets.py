"""A secret from the environment is in no file, and a setting from it is part of a cell's ID.

All of these tokens are made up.
"""

import base64
import os
import re
import runpy
import tempfile
from pathlib import Path

import pytest

from hierfeat import InputError, environment
from hierfeat.cells.cell import Cell
from hierfeat.cells.code.live import name_for_workers
from hierfeat.cells.experiments.function_cells import Function
from hierfeat.cells.host.process import importing_from
from hierfeat.environment import hide, reveal
from hierfeat.store.records import Record, Store
from hierfeat.sweeps.sweep import sweep_cells

TOKEN, NEW_TOKEN = "made-up-7f3a9c", "made-up-again-11d2"
RANDOM = "q8Zr4LmT0vXb7NcY2kPd"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setattr(environment, "_marks", {})
    monkeypatch.setattr(environment, "_values", {})
    monkeypatch.setenv("MY_API_TOKEN", TOKEN)


def holders(folder, secret=TOKEN):
    """The files that hold it, even within a pickle or a link to a download."""
    found = []
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        content = path.read_bytes()
        packed = re.findall(rb"(?:PICKLE = '|base64,)([\w+/=]+)", content)
        if any(secret.encode() in part for part in (content, *map(base64.b64decode, packed))):
            found.append(path)
    return found


def planned():
    """What a cell's ID takes from `mine.run`."""
    with importing_from([os.getcwd()]):
        function = Function.find("mine.run")
    return function.config, function.arguments({}, 4)


MODULE = """
import os

def run(d, n, token=os.environ["MY_API_TOKEN"], header=None):
    print("logging in with", token)
    if n == 16:
        raise ValueError(f"{token} was refused")
    return len(token) + len(header)
"""


def test_no_file_holds_a_default_or_an_interpolation(lab, write, monkeypatch):
    write("mine.py", MODULE)
    words = ["function=mine.run", "d=4", "n=8,16", "args.header='key ${oc.env:MY_API_TOKEN}'"]
    assert TOKEN not in lab.run("sweep", *words, status=1).stderr
    (record,) = lab.records()
    assert record.metrics == {"value": 2 * len(TOKEN) + 4}
    assert record.config["args"]["header"] == "key <env:MY_API_TOKEN>"
    write("export.csv", lab.run("export", "results").stdout)
    assert not holders(lab.path)
    monkeypatch.setenv("MY_API_TOKEN", NEW_TOKEN)
    assert record.id == sweep_cells(None, words)[0].id


@pytest.mark.slow
def test_nor_does_any_that_the_other_commands_write(lab, write):
    write("mine.py", "def run(d, n, token, lr=1.0):\n    assert token[0] == 'm'\n    return d / n")
    typed = ["function=mine.run", f"args.token={TOKEN}"]
    question = ["--metric=value", "--threshold=0.5"]
    lab.run("run", *typed, "d=2", "n=3", "store=results")
    tuning = ["args.lr=1,2", "tune.over=args.lr", "tune.by=value", "tune.rising=false"]
    lab.run("sweep", *typed, "d=2,4", "n=2,16", *tuning)
    lab.run("measure", *typed, "d=interval(4,16)", *question, "--precision=1", "store=measured")
    lab.run("verify", "results", "--cells=1")
    lab.run("report", "results", *question, "--code", "-o", "report.html")
    assert "Give it as" in lab.run("run", "-m", *typed, "d=2", "n=3", status=2).stderr
    assert not holders(lab.path)


@pytest.mark.slow
def test_nor_does_any_of_a_detached_measurement_whose_cells_fail_with_it(lab, write):
    write("mine.py", MODULE.replace("len(token) + len(header)", "d / n"))
    words = ["function=mine.run", f"args.header={TOKEN},y", "d=4,8,16", "cluster.isolate=false"]
    lab.run("measure", *words, "--metric=value", "--threshold=0.1", "--precision=1", "--detach")
    lab.wait_for(lambda: not lab.processes_left())
    (log,) = lab.path.glob("results/measuring/*.log")
    (board,) = lab.path.glob("results/launches/*/*/board/0.jsonl")
    assert "n* ~ d^k" in log.read_text() and "was refused" in board.read_text()
    assert not holders(lab.path)


@pytest.mark.slow
def test_nor_does_what_is_made_from_an_older_store(lab, write):
    write("mine.py", "def run(d, n, token): ...")
    for cell in sweep_cells(None, ["function=mine.run", "d=2,4", "n=2,16", "args.token=x"]):
        config = cell.config | {"args": {"token": TOKEN}}
        Store("results").write(Record(Cell(config).id, config, {"value": cell.d / cell.n}))
    write("out/export.csv", lab.run("export", "results").stdout)
    lab.run("report", "results", "--metric=value", "--threshold=0.5", "-o", "out/report.html")
    assert holders("results") and not holders("out")


def test_a_users_class_gets_the_secret_that_its_config_names(write):
    write("trainer/mine.yaml", "_target_: mine.Mine\nkey: ${oc.env:MY_API_TOKEN}")
    write(
        "mine.py",
        """
        from hierfeat.trainers import Trainer
        class Mine(Trainer):
            def __init__(self, key): ...
            def fit(self, problem, n): ...
        """,
    )
    (cell,) = sweep_cells(None, ["trainer=mine"], config_dirs=["."])
    assert TOKEN not in repr(cell) and cell.evaluated()["trainer"]["key"] == TOKEN


def test_a_line_of_a_jobs_script_may_not_hold_one(write):
    write("mine.py", "def run(n): ...")
    words = ["function=mine.run", "cluster=slurm", "cluster.setup=['login ${oc.env:MY_API_TOKEN}']"]
    with pytest.raises(InputError, match="holds the secret in MY_API_TOKEN"):
        sweep_cells(None, words)


def sent(script):
    """The module that workers get for a script's `run`."""
    variables = {"__name__": "__main__", "os": os}
    exec(script, variables)
    name_for_workers(variables["run"], folder := Path(tempfile.mkdtemp(dir=".")))
    return folder / "interactive.py"


def identity(script):
    return sent(script).read_text().partition("\n")[0]


@pytest.mark.parametrize(
    "script",
    [
        "KEY = os.environ['MY_API_TOKEN']\ndef run(): return KEY",
        "def run(key=os.getenv('MY_API_TOKEN')): return key",
        "run = (lambda key: lambda: key)(os.environ['MY_API_TOKEN'])",
        "import types\nS = types.SimpleNamespace(h={'a': 'Bearer ' + os.environ['MY_API_TOKEN']})\n"
        "def run(): return S.h['a'][7:]",
        "def run(): return os.environ['MY_API_TOKEN']",
    ],
)
def test_a_scripts_function_is_stored_without_it(write, monkeypatch, script):
    module = sent(script)
    assert not holders(".")
    assert [*runpy.run_path(module).values()][-1]() == TOKEN
    monkeypatch.setenv("MY_API_TOKEN", NEW_TOKEN)
    assert module.read_text().startswith(identity(script))
    assert [*runpy.run_path(module).values()][-1]() == NEW_TOKEN


def test_one_that_cant_be_replaced_is_refused(write):
    with pytest.raises(InputError, match=r"Read os.environ\['MY_API_TOKEN'\] inside"):
        sent("KEY = os.environb[b'MY_API_TOKEN']\ndef run(): return KEY")


def test_a_secret_that_is_missing_is_named():
    with pytest.raises(InputError, match="Set OTHER_TOKEN"):
        reveal("<env:OTHER_TOKEN>")


READERS = [
    "def run(x=os.environ['NAME']): return x",
    "X = os.environ['NAME']\ndef run(): return X",
    "def run(): return os.getenv('NAME')",
    "def run(): return os.path.expandvars('$NAME/x')",
]


@pytest.mark.parametrize(
    ("name", "first", "second", "same"),
    [
        ("MY_API_TOKEN", TOKEN, NEW_TOKEN, True),
        ("DATABASE", "db://me:hunter22@host/a", "db://me:hunter33@host/a", True),
        ("DATABASE", "db://me:hunter22@host/a", "db://me:hunter22@host/b", False),
        ("NOISE", "0.1", "0.2", False),
        ("DATA", "/data/first", "/data/second", False),
        ("COST_PER_TOKEN", "0.00000123456789", "0.00000223456789", False),
        ("STOP_TOKEN", "newline", "period", False),
        ("SECRET_DIST", "sparse_binary", "sparse_ternary", False),
        ("CHECKPOINT", RANDOM, RANDOM[::-1], False),
        ("CACHE_KEY", "0cc175b9c0f1b6a8" * 2, "92eb5ffee6ae2fec" * 2, False),
        ("MODEL_KEY", "hf_small_model_seed_1", "hf_small_model_seed_2", False),
        ("SERVICE_KEY", f"sk-{RANDOM}", f"sk-{RANDOM[::-1]}", True),
    ],
    ids=lambda value: str(value).split(":")[0],  # pytest puts them in the environment
)
def test_a_new_setting_makes_new_cells_and_a_new_secret_none(
    write, monkeypatch, name, first, second, same
):
    for reader in READERS:
        write("mine.py", "import os\n" + (script := reader.replace("NAME", name)))
        seen = []
        for value in (first, second):
            monkeypatch.setenv(name, value)
            seen.append((planned(), identity(script)))
        assert [old == new for old, new in zip(*seen, strict=True)] == [same, same], reader


LOADING = """
import os, uuid

for line in open(".env").read().split():
    os.environ.setdefault(*line.split("="))
os.environ["RUN"] = uuid.uuid4().hex[:8]
os.environ.setdefault("PORT", uuid.uuid4().hex[:4])

def run(key=os.environ["TRACKER_API_KEY"]):
    return float(os.environ["NOISE"]), os.environ["RUN"]
"""


def test_what_an_import_loads_counts_and_what_it_makes_up_doesnt(write):
    write("mine.py", LOADING)
    seen = []
    for key, noise in [(RANDOM, 1), (RANDOM[::-1], 1), (RANDOM, 2)]:
        write(".env", f"TRACKER_API_KEY={key}\nNOISE={noise}")
        seen.append(planned())
    assert seen[0] == seen[1] != seen[2] and RANDOM not in repr(seen)


def test_variables_that_the_code_doesnt_name_or_that_describe_the_machine_are_no_settings(
    write, monkeypatch
):
    write("mine.py", "import os\ndef run(): return os.getenv('SLURM_JOB_NAME')")
    before = planned()
    monkeypatch.setenv("SLURM_JOB_NAME", "other")
    monkeypatch.setenv("NOISE", "3")
    assert planned() == before


@pytest.mark.parametrize(
    ("name", "value", "is_hidden"),
    [
        ("HF_TOKEN", "hf_madeupmadeupmadeupmadeup", True),
        ("DB_PASSWORD", 'p@ss "word"', True),
        ("AWS_SECRET_ACCESS_KEY", "made/up+made/up", True),
        ("AWS_ACCESS_KEY_ID", "MADEUPMADEUP", True),
        ("SERVICE_KEY", "00000000-1111-2222-aaaa-bbbbbbbbbbbb", True),
        ("CACHE_KEY", RANDOM, True),
        ("ANYTHING", RANDOM, True),
        ("SORT_KEY", "accuracy", False),
        ("EOS_TOKEN", "<|endoftext|>", False),
        ("MAX_TOKENS", "1000000", False),
        ("TOKENIZER", "bert-base-uncased-2", False),
        ("TOKEN_FILE", "secrets/token.txt", False),
        ("MODEL", "meta-llama/Llama-3.1-8B-Instruct", False),
    ],
)
def test_secrets_are_told_from_settings(monkeypatch, name, value, is_hidden):
    monkeypatch.setenv(name, value)
    hidden = hide(text := f"with {value}.")
    assert (value not in hidden, name in hidden, reveal(hidden)) == (is_hidden, is_hidden, text)


def test_a_secret_is_named_after_the_variable_that_holds_just_it(monkeypatch):
    for name in ("A_URL", "Z_URL"):
        monkeypatch.setenv(name, f"db://me:{TOKEN}@host")
    assert hide(TOKEN) == "<env:MY_API_TOKEN>"
