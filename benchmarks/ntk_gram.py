"""The three-layer ReLU NTK's Gram matrix, beside neural-tangents where that is installed.

NEURAL_TANGENTS_PYTHON names the interpreter of an environment that has it.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from timing import best_times, chosen_device

from hierfeat import Problem
from hierfeat.numerics.kernels.blocks import gram_matrix
from hierfeat.numerics.kernels.functions import Kernel
from hierfeat.trainers import Ntk

N = 4096
THEIRS = """
import sys, timeit
import jax, numpy as np
x = np.load(sys.argv[1])
jax.config.update("jax_enable_x64", x.dtype == np.float64)
from neural_tangents import stax
layers = [stax.Dense(1), stax.Relu(), stax.Dense(1), stax.Relu(), stax.Dense(1)]
kernel = jax.jit(lambda x: stax.serial(*layers)[2](x, None, "ntk"))
x = jax.device_put(x)
np.save(sys.argv[1], kernel(x))
print(min(timeit.repeat(lambda: kernel(x).block_until_ready(), number=1, repeat=7)))
"""


def compare(dtype: str, device: str) -> None:
    x, _ = Problem(d=16, dtype=dtype, device=device).training().take(N)
    kernel = Kernel(Ntk(), on_sphere=True)
    (ours,) = best_times(lambda: gram_matrix(kernel, x), repeats=7)
    print(f"NTK Gram matrix, n = {N}, {dtype}: {ours * 1e3:.0f} ms")
    if not (python := os.environ.get("NEURAL_TANGENTS_PYTHON")):
        print("  not compared: NEURAL_TANGENTS_PYTHON is not set (see docs/performance.md)")
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "array.npy")
        np.save(path, x.cpu().numpy())
        output = subprocess.run([python, "-c", THEIRS, path], capture_output=True, check=True)
        difference = np.abs(np.load(path) - gram_matrix(kernel, x).cpu().numpy()).max()
    theirs = float(output.stdout)
    print(f"  neural-tangents: {theirs * 1e3:.0f} ms; largest difference {difference:.0e}")
    print(f"  {theirs / ours:.1f} times faster")


if __name__ == "__main__":
    device = chosen_device()
    for dtype in ("float32", "float64"):
        compare(dtype, device)
