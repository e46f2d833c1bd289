import pytest

MINE = """
import math, os, random, time

def run(d, n, seed, k: float = 1.5, noise: float = 0.1, pause: float = 0, steps=3):
    time.sleep(pause)
    luck = random.Random(f"{d} {seed}").gauss(0, noise)
    return {"error": 0.1 * (3 * d**k * math.exp(luck) / n) ** 0.7}

def tuned(d, n, seed, lr: float = 0.1):
    if lr * d > 4:
        return {"error": math.inf}
    return run(d, n / math.cosh(math.log(lr * d)), seed, k=1)

def fragile(d, n, seed):
    if seed == 1:
        os._exit(3)
    return run(d, n, seed)

def broken(d, n, seed):
    raise ValueError("always")
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
