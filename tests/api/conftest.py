import json
import subprocess
import sys
import textwrap

import pytest

PRELUDE = '''
import functools, json, sys, tempfile
import hierfeat


def swept(function, store=None, **settings):
    """The metrics of the cell d=6, n=4, seed=1, or the refusal."""
    try:
        store = store or tempfile.mkdtemp(dir=".")
        table = hierfeat.sweep(function, d=6, n=4, seed=1, store=store, **settings)
    except hierfeat.InputError as refusal:
        return str(refusal)
    (row,) = table.to_dict("records")
    return row["value"] if "value" in row else {k[1:]: x for k, x in row.items() if k[0] == "_"}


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
def script(tmp_path, monkeypatch):
    """Write files, run the text as a script beside them, and return what it gave to `show`."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def run(text, name="script.py", **modules):
        for module, source in modules.items():
            path = tmp_path / f"{module.replace('__', '/')}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(source))
        (tmp_path / name).write_text(PRELUDE + textwrap.dedent(text))
        done = subprocess.run([sys.executable, name], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        run.messages = done.stderr
        return json.loads(done.stdout)

    return run
