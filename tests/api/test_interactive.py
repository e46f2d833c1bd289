"""A function from a script or a notebook gives in a sweep what it gives when it is called."""

import pytest

from hierfeat.cells.host import torch_defaults
from hierfeat.cli import verify
from hierfeat.store.records import Store

KINDS = """
    import abc, collections, dataclasses, enum, typing, xml.dom.minidom
    import numpy as np
    from numpy.random import rand, seed as set_seed

    def plain(d, n, seed, scale=3.0):
        return scale * d / n

    @functools.wraps(plain)
    def wrapped(d, n, seed):
        return plain(d, n, seed) ** 2

    def times(factor):
        def multiply(x):
            return factor * x
        return multiply

    once, hundredfold = times(1), times(100)

    def pair():
        kept = 0
        def put(x):
            nonlocal kept
            kept = x
        return put, lambda: kept

    put, get = pair()
    RATE = 2

    def early(d, n, seed, rate=RATE):
        return rate * early.later + RATE

    RATE, early.later, SIZE = 5, 10, 7

    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    size = functools.singledispatch(lambda value: 1)
    size.register(str, len)

    def inner_class(d, n, seed):
        class Local:
            size = SIZE
        return Local.size

    class Colour(enum.Enum):
        RED = 3

    T = typing.TypeVar("T")
    Point = collections.namedtuple("Point", "x y")

    class Base(abc.ABC, typing.Generic[T]):
        @abc.abstractmethod
        def size(self): ...

    @dataclasses.dataclass
    class Model(Base):
        link: typing.Callable = once
        words: set = dataclasses.field(default_factory=lambda: {"a", "bb", "ccc", "dddd"})
        def size(self):
            return sum(map(len, self.words))
        @functools.cached_property
        def twice(self):
            return 2 * self.size()

    class Root: z = 1
    class Left(Root): pass
    class Right: z = 2
    class Both(Left, Right): z = 2

    W, model = np.arange(6.0), Model()
    everything = together(
        wrapped=wrapped,
        closures=lambda d, n, seed: once(d) + hundredfold(n),
        shared=lambda d, n, seed: put(d) or get(),
        early=early,
        cached=lambda d, n, seed: fibonacci(d) * size(d) + size('ab'),
        inner=inner_class,
        classes=lambda d, n, seed: Model().twice + model.link(Colour.RED.value) + Point(d, n).y,
        inherited=lambda d, n, seed: Both.z,
        array=lambda d, n, seed: W @ W,
        deep=lambda d, n, seed: len(xml.dom.minidom.parseString("<a><b/></a>").childNodes),
        drawn=lambda d, n, seed: set_seed(seed) or rand(),
        evaluated=lambda d, n, seed: eval("SIZE * d"),
    )
"""
VALUES = {
    **{"wrapped": 20.25, "closures": 406, "shared": 6, "early": 25, "cached": 10, "inner": 7},
    **{"classes": 27, "inherited": 2, "array": 55, "deep": 1, "drawn": 0.417022004702574},
    "evaluated": 42,
}


def records(folder):
    return list(Store(folder / "results").records(print))


@pytest.mark.slow
def test_the_id_follows_the_values_and_not_the_process_or_the_lines(script, tmp_path, monkeypatch):
    assert script(KINDS + "    show(swept(everything, 'results'))") == [VALUES]
    (stored,) = (tmp_path / "results/code/modules").iterdir()
    assert "return plain(d, n, seed) ** 2" in stored.read_text()

    monkeypatch.setenv("PYTHONHASHSEED", "2")  # this process has a random one
    again = """
    same = swept(everything, "results")
    W[0] = 1
    show(same, swept(everything, "results"))
    """
    found = script("\n" * 99 + KINDS + again, "moved.py", new_process=True)
    assert found == [VALUES, VALUES | {"array": 56}]
    assert len(records(tmp_path)) == len([*stored.parent.iterdir()]) == 2


def test_a_method_of_a_global_array_works_in_a_worker(script):
    """numpy imports the code of `mean` through the globals of the function that calls it."""
    source = """
    import numpy as np
    X = np.random.default_rng(0).standard_normal((1000, 16))

    def run(d, n, seed):
        return (X[:n, :d].mean(0) ** 2).sum()

    show(run(6, 4, 1), swept(run))
    """
    direct, swept = script(source)
    assert swept == direct


def test_every_change_to_what_a_function_computes_changes_its_identity(script):
    source = """
    import collections, enum, math
    import numpy as np, pandas as pd

    def using(value):
        return lambda d, n: value

    def with_default(scale):
        return lambda d, n, scale=scale: scale

    def values():
        one = [1]
        yield from (1, 1.0, True, "1", b"1", None, 0.0, -0.0, (1,), [1], {1}, {1: 1}, {1: 2})
        yield from ([[1], 2], [[1, 2]], [one, one], [[1], [1]], ("a", "b"), ("ab", ""))
        yield from (np.zeros(4), np.zeros((2, 2)), np.zeros(4, int), np.eye(2), np.tanh, np.sin)
        yield from (math.sin, math, np, pd.Series([1]), pd.Series([2]), lambda: 1, lambda: 2)
        yield from (lambda: round(1, a=1), lambda: round(1, b=1), lambda x: x, lambda *x: x)
        for x in 1, 2:
            yield from (type("A", (), {"x": x}), enum.Enum("E", {"A": [x]}), with_default(x))
            yield from (functools.cache(using(x)), functools.partial(max, x))
            yield from (collections.deque([x]), collections.OrderedDict(a=x))

    show(*([identity(using(value)) for value in values()] for _ in range(2)))
    """
    first, second = script(source)
    assert len(set(first)) == len(first) == 50
    assert second == first


def test_planning_leaves_the_callers_classes_alone(script):
    source = """
    class Model:
        def __call__(self, d, n):
            return SCALE

    SCALE = 1
    copy = copied(Model())
    SCALE = 2
    show(copy(1, 1), Model()(1, 1))
    """
    assert script(source) == [1, 2]


def test_same_code_and_verify_take_a_live_function(script, tmp_path, capsys):
    source = """
    first = swept(lambda d, n: d / n, "results")
    show(first, swept(lambda d, n: d * n**-1, "results", same_code=True))
    """
    assert script(source) == [1.5, 1.5]
    assert len(records(tmp_path)) == 1
    assert verify.main(["results"]) == 0

    for stored in (tmp_path / "results/code/modules").iterdir():
        stored.write_text('"""A function."""\nimport hierfeat.api.rebuilding\n')
    assert verify.main(["results"]) == 1
    assert "can't be checked: an earlier release pickled" in capsys.readouterr().out


def test_another_version_of_python_does_not_load_the_pickle(script):
    source = """
    from hierfeat.cells.code.restoring import PYTHON
    exec(sent(lambda d, n: 1).read_text().replace(repr(PYTHON), "'3.1'"))
    """
    with pytest.raises(ImportError, match=r"pickled by Python 3\.1,"):
        script(source)


def test_what_cannot_be_copied_is_refused_by_name(script, tmp_path):
    source = """
    import enum, math, threading
    import numpy as np

    class Registered:
        def __init_subclass__(cls): pass
    class Child(Registered): pass
    class Planet(enum.Enum):
        EARTH = 6
        def __init__(self, mass): self.mass = mass

    state, rng, file = {"lock": threading.Lock()}, np.random.default_rng(0), open(__file__)
    math.mine = lambda: 1
    uses = [lambda: state, lambda: rng, lambda: file, lambda: Child, lambda: math.mine()]
    uses += [lambda: globals().get("RATE", 1), lambda: Planet]
    show(*(swept(lambda d, n: use(), "results") for use in uses))
    """
    causes = ["state, which is or holds a lock", "rng, which is or holds a random generator"]
    causes += ["file, which", "__init_subclass__", "math.mine was replaced", "globals()", "Planet"]
    for refusal, cause in zip(script(source), causes, strict=True):
        assert cause in refusal
    assert not (tmp_path / "results").exists()


@pytest.mark.slow
def test_measure_takes_a_partial_and_a_failure_shows_its_line(script, tmp_path):
    source = """
    def law(d, n, power):
        return d**power / n

    def fails(d, n, power):
        half = d / 2

        return half / power

    asked = {"metric": "value", "threshold": 0.5, "direction": "falling"}
    (found,) = hierfeat.measure(functools.partial(law, power=2), d=[4, 8, 16, 32], **asked)
    hierfeat.sweep(functools.partial(fails, power=0), d=1, n=1)
    show(round(found.k, 2))
    """
    assert script(source) == [2]
    (failure,) = Store(tmp_path / "results").failures(print)
    assert "line 4, in fails\n    return half / power" in failure.traceback


MINE = """
    import functools, threading, typing
    import numpy as np
    T = typing.TypeVar("T")
    SETTINGS, SCALE, UNUSED, LOCK = {"rate": 1.0}, 1, 0, threading.Lock()
    rng = np.random.default_rng()

    class Config:
        width = 1

    config = Config()

    @functools.singledispatch
    def helper(value):
        return 1

    def run(d, n, seed, settings=SETTINGS):
        with LOCK:
            return settings["rate"] * SCALE * config.width * helper(T) + 0 * rng.random()
"""


def test_changes_to_the_users_modules_are_carried_over(script, tmp_path):
    source = """
    import mine, parts.deep.leaf
    from mine import SETTINGS

    def late(d, n, seed):
        import unloaded
        return unloaded.run()

    mine.UNUSED = mine.run(1, 1, 1)
    before = swept(mine.run, "results")
    SETTINGS["rate"], mine.SCALE, mine.Config.width, mine.helper = 2.0, 3, 5, lambda _: 7
    parts.deep.leaf.VALUE = 11
    del parts.deep.leaf.GONE
    others = together(
        late=late,
        leaf=lambda d, n, seed: parts.deep.leaf.VALUE + hasattr(parts.deep.leaf, "GONE"),
        alias=lambda d, n, seed: SETTINGS is mine.SETTINGS,
    )
    show(before, swept(mine.run, "results"), swept(others), parts.deep.leaf.VALUE)
    """
    modules = {"mine": MINE, "parts__deep__leaf": "VALUE = GONE = 0"}
    modules["unloaded"] = "import mine\ndef run(): return mine.SCALE"
    assert script(source, **modules) == [1, 210, {"late": 3, "leaf": 11, "alias": 1}, 11]
    assert "cells use mine.Config, mine.SCALE, mine.SETTINGS" in script.messages
    names = {r.metrics["value"]: r.config["function"]["_target_"] for r in records(tmp_path)}
    assert names == {1: "mine.run", 210: "interactive.run"}


def test_a_module_that_was_edited_runs_as_it_was_passed_until_it_is_reloaded(script):
    source = """
    import importlib, mine
    open("mine.py", "w").write("def run(d, n): return 2")
    passed = swept(mine.run, "results")
    show(passed, swept(importlib.reload(mine).run, "results"))
    """
    assert script(source, mine="def run(d, n): return 1") == [1, 2]
    assert "reload it" in script.messages


def test_what_a_module_read_from_the_scripts_command_line_is_carried_over(script):
    mine = """
    import multiprocessing, sys
    multiprocessing.set_start_method("spawn")
    SCALE = 5 if "--large" in sys.argv else 1
    def run(d, n): return SCALE
    """
    source = "sys.argv.append('--large')\nimport mine\nshow(swept(mine.run))"
    assert script(source, new_process=True, mine=mine) == [5]


def test_a_wrappers_own_default_is_the_one_that_counts(script):
    source = """
    def inner(d, n, scale=3):
        return scale

    @functools.wraps(inner)
    def outer(d, n, scale=5):
        return inner(d, n, scale)

    show(swept(outer), swept(outer, args={"scale": 3}))
    """
    assert script(source) == [5, 3]


@pytest.mark.slow
def test_torchs_defaults_and_tensors_are_carried_over(script, tmp_path):
    source = """
    import copy, torch, mine
    torch.set_default_dtype(torch.float64)
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("high")
    layer = torch.nn.Linear(2, 1, bias=False)
    layer.weight.fill_(1.5)
    functions = together(
        bits=mine.bits,
        grad=lambda d, n, seed: torch.is_grad_enabled(),
        high=lambda d, n, seed: torch.get_float32_matmul_precision() == "high",
        layer=torch.no_grad()(lambda d, n, seed: layer(torch.ones(2))),
    )
    first = swept(functions, "results")
    layer = copy.deepcopy(layer)
    second, before = swept(functions, "results"), identity(functions)
    layer.weight.fill_(2)
    same = identity(functions) == before
    show(first, second, functions(1, 1, 1)["_high"], mine.bits(1, 1, 1), same)
    """
    mine = "import torch\ndef bits(d, n, seed): return torch.finfo(torch.zeros(1).dtype).bits"
    right = {"bits": 64, "grad": 0, "high": 1, "layer": 3}
    with torch_defaults.initial():  # it puts them back
        assert script(source, mine=mine) == [right, right, True, 64, False]
    assert len(records(tmp_path)) == 1
