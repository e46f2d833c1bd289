import json
import runpy
import subprocess
import sys
import textwrap

import pytest

from hierfeat.cells.code.importing import keeping_modules

PRELUDE = '''
import functools, json, pathlib, runpy, sys, tempfile
import hierfeat
from hierfeat.cells.code.live import name_for_workers


def swept(function, store=None, **settings):
    """The metrics of the cell d=6, n=4, seed=1, or the refusal."""
    try:
        store = store or tempfile.mkdtemp(dir=".")
        table = hierfeat.sweep(function, d=6, n=4, seed=1, store=store, **settings)
    except hierfeat.InputError as refusal:
        return str(refusal)
    (row,) = table.to_dict("records")
    return row["value"] if "value" in row else {k[1:]: x for k, x in row.items() if k[0] == "_"}


def sent(function):
    """The module that workers would get."""
    folder = pathlib.Path(tempfile.mkdtemp(dir="."))
    name_for_workers(function, folder)
    return folder / "interactive.py"


def identity(function):
    return sent(function).read_text().splitlines()[0]


def copied(function):
    """The function as a worker would load it, without the second that a sweep takes to start."""
    return [*runpy.run_path(str(sent(function))).values()][-1]


def together(**functions):
    """One function that gives each one's value, as a sweep takes a second to start."""
    return lambda d, n, seed: {f"_{key}": call(d, n, seed) for key, call in functions.items()}


def show(*values):
    print(json.dumps(values))
'''


@pytest.fixture
def prelude():
    return PRELUDE


@pytest.fixture
def script(tmp_path, monkeypatch, capsys):
    """Write files, run the text as a script beside them, and return what it gave to `show`."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(tmp_path)

    def run(text, name="script.py", new_process=False, **modules):
        for module, source in modules.items():
            path = tmp_path / f"{module.replace('__', '/')}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(source))
        (tmp_path / name).write_text(PRELUDE + textwrap.dedent(text))
        if new_process:
            done = subprocess.run([sys.executable, name], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            printed, run.messages = done.stdout, done.stderr
        else:
            monkeypatch.syspath_prepend(tmp_path)
            with keeping_modules():
                runpy.run_path(str(tmp_path / name), run_name="__main__")
            for package in {module.partition("__")[0] for module in modules}:
                for loaded in [x for x in sys.modules if x.partition(".")[0] == package]:
                    del sys.modules[loaded]  # a package with no file of its own
            printed, run.messages = capsys.readouterr()
        return json.loads(printed)

    return run
