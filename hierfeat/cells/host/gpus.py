"""Which cells can use a GPU, and starting one for them. Only `start_device` needs torch."""

import os
import re
import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hierfeat.cells.host.machine import visible_gpus
from hierfeat.errors import InputError

VISIBLE = "CUDA_VISIBLE_DEVICES"
# The libraries that reach a GPU through torch, and those that have their own way.
THROUGH_TORCH = {"torch", "transformers", "diffusers", "pyro"}
WITHOUT_TORCH = {"jax", "haiku", "tensorflow", "keras", "cupy", "cuml", "cudf", "pycuda", "xgboost"}
_IMPORT = re.compile(rb"\b(?:import|from) ([\w., ]+)")

# Set in a process that runs no cells. CUDA reads its variable only once, so a process that it has
# been hidden from can never use it: a notebook must not set this.
only_plans = ContextVar("only_plans", default=False)


@cache
def torch_has_gpu_support() -> bool:
    """Whether the installed torch is a build for CUDA or ROCm."""
    spec = find_spec("torch")
    assert spec and spec.origin
    build = runpy.run_path(str(Path(spec.origin).with_name("version.py")))
    return bool(build.get("cuda") or build.get("hip"))


@cache
def _requirements(library: str) -> set[str]:
    """What an installed library of this name always needs, as skorch does torch."""
    try:
        lines = metadata.requires(library) or []
    except metadata.PackageNotFoundError:
        return set()
    return {re.split(r"[^\w-]", x)[0].lower().replace("-", "_") for x in lines if "extra" not in x}


def can_use_gpu(paths: Sequence[str], is_given_device: bool) -> bool:
    """Whether code can, judged by what its modules import, at the top or inside a function."""
    names = set()
    for path in paths:
        for words in _IMPORT.findall(Path(path).read_bytes()):
            names.update(re.findall(r"\w+", words.decode()))
    for name in names - sys.stdlib_module_names - {"hierfeat"}:
        names |= _requirements(name)
    others = names & WITHOUT_TORCH or {"numba", "cuda"} <= names
    uses_torch = is_given_device or bool(names & THROUGH_TORCH)
    return bool(others) or (uses_torch and torch_has_gpu_support())


@contextmanager
def hidden_from_planning() -> Iterator[None]:
    """Keep a user's code from taking a GPU in the launcher, where it would hold it to the end."""
    before = os.environ.get(VISIBLE)
    if only_plans.get():
        os.environ[VISIBLE] = ""
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(VISIBLE, None)
        else:
            os.environ[VISIBLE] = before


def start_device(torch: Any) -> None:
    """Start CUDA and cuBLAS, which takes seconds that are no part of a cell's time.

    Call it in the process that runs the cell, as a fork of this one can't use CUDA.
    """
    if not torch.cuda.is_available():
        raise InputError(
            f"torch {torch.__version__} can't use the GPU that this cell was given. Install a "
            "build that suits the driver, or use device=cpu."
        )
    ones = torch.ones(2, 2, device="cuda")
    (ones @ ones).sum().item()


_gpus = cache(visible_gpus)


def device_for_function(asked: str, can_use: bool, is_passed: bool) -> str:
    """Return an imported function's device, and start CUDA if its torch code is passed that."""
    if asked == "cpu" or (asked == "auto" and not (can_use and _gpus())):
        return "cpu"
    torch = sys.modules.get("torch")
    if is_passed and torch and WITHOUT_TORCH.isdisjoint(sys.modules):
        if asked == "auto" and not torch.cuda.is_available():
            return "cpu"
        start_device(torch)
    return "cuda"
