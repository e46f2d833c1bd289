"""Functions built at random give their direct values, from a script and from a notebook."""

import json
import random
import sys

import pytest
from jupyter_client.manager import KernelManager

from hierfeat.store.records import Store

# Each makes {new} from the function {old}, with the numbers {a} and {b}.
LAYERS = [
    "def {new}(d, n, seed):\n    return {old}(d, n, seed) + {a}",
    "{new} = lambda d, n, seed: {a} * {old}(d, n, seed)",
    "{new} = scaled({old}, {a})",
    "@shifted({a})\ndef {new}(d, n, seed):\n    return {b} * {old}(d, n, seed)",
    "{new} = shifted({a})({old})",
    "K = {a}\ndef {new}(d, n, seed, k=K):\n    return {old}(d, n, seed) + k * K\nK = {b}",
    "def {new}(d, n, seed, *, k={a}):\n    return k * {old}(d, n, seed)\n"
    "{new}.__kwdefaults__['k'] = {b}",
    "def {new}(d, n, seed):\n    return {new}.k + {old}(d, n, seed)\n{new}.k = {a}",
    "{new} = functools.partial(lambda f, d, n, seed, k: k - f(d, n, seed), {old}, k={a})",
    "{new} = Scaler({old})\n{new}.k = {a}",
    "{new} = Scaler({old}).run",
    "class C{new}(Scaler):\n    def run(self, d, n, seed):\n"
    "        return super().run(d, n, seed) + {a}\nC{new}.k = {b}\n{new} = C{new}({old})",
]
PARTS = """
def scaled(function, k):
    def call(d, n, seed):
        return k * function(d, n, seed)
    return call

def shifted(k):
    def decorate(function):
        @functools.wraps(function, updated=())
        def call(d, n, seed):
            return function(d, n, seed) + k
        return call
    return decorate

class Scaler:
    k = 2
    def __init__(self, function):
        self.function = function
    def run(self, d, n, seed):
        return self.k * self.function(d, n, seed)
    def __call__(self, d, n, seed):
        return self.run(d, n, seed)

def base(d, n, seed):
    return d / n + seed
"""


def random_functions(seed, count):
    """Pieces of source, and the functions' names. The outer layers take turns."""
    generator, pieces, names = random.Random(seed), [PARTS], []
    for index in range(count):
        old, inner = "base", generator.choices(LAYERS, k=generator.randrange(4))
        for layer in [*inner, LAYERS[index % len(LAYERS)]]:
            a, b = generator.sample(range(2, 99), 2)
            pieces.append(layer.format(new=(new := f"f{len(pieces)}"), old=old, a=a, b=b))
            old = new
        names.append(old)
    return pieces, names


def comparison(names, alone):
    """Source that shows the direct values, those of one sweep of all, and of some by themselves."""
    return (
        f"functions = dict({', '.join(f'{name}={name}' for name in names)})\n"
        "show({key: call(6, 4, 1) for key, call in functions.items()},"
        " swept(together(**functions), 'results'),"
        f" {{key: copied(functions[key])(6, 4, 1) for key in {names[:alone]}}})"
    )


def test_random_functions_give_their_direct_values(script):
    pieces, names = random_functions(seed=0, count=120)
    direct, swept, alone = script("\n".join([*pieces, comparison(names, len(LAYERS))]))
    assert swept == direct
    assert alone == {name: direct[name] for name in names[: len(LAYERS)]}


@pytest.mark.slow
def test_so_they_do_in_a_jupyter_kernel_and_a_restarted_notebook_reuses_the_cells(
    prelude, tmp_path, monkeypatch
):
    spec = {"argv": [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]}
    (tmp_path / "kernels/ours").mkdir(parents=True)
    (tmp_path / "kernels/ours/kernel.json").write_text(json.dumps(spec))
    for name in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    manager = KernelManager(kernel_name="ours")
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()

    def run(*cells):
        printed = []
        for cell in cells:
            reply = client.execute_interactive(cell, output_hook=printed.append, timeout=200)
            assert reply["content"]["status"] == "ok", reply["content"]
        streams = (message["content"] for message in printed)
        return json.loads("".join(x["text"] for x in streams if x.get("name") == "stdout"))

    try:
        client.start_channels()
        client.wait_for_ready(timeout=200)
        pieces, names = random_functions(seed=1, count=24)
        direct, swept, alone = run(prelude, *pieces, comparison(names, 2))
        assert swept == direct
        assert alone == {name: direct[name] for name in names[:2]}
        again = [*(f"# again\n{piece}" for piece in pieces), comparison(names, 0)]
        assert run(*again)[1] == direct
        manager.restart_kernel(now=True)
        client.wait_for_ready(timeout=200)
        assert run(prelude, *again)[1] == direct
        assert len(list(Store(tmp_path / "results").records(print))) == 1
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
