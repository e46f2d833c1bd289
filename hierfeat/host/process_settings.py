"""The settings of a process that a user's code may change: how to read them and put them back."""

import contextlib
import multiprocessing
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

Setting = tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]  # each is passed torch


def _backend(path: str) -> Setting:
    owner, _, name = f"backends.{path}".rpartition(".")
    return attrgetter(f"{owner}.{name}"), lambda t, x: setattr(attrgetter(owner)(t), name, x)


# The order matters: each of the switches for precision also sets some of the later ones.
_TORCH: tuple[Setting, ...] = (
    (lambda t: t.get_default_dtype(), lambda t, x: t.set_default_dtype(x)),
    (
        lambda t: str(t.get_default_device()),
        lambda t, x: t.set_default_device(None if x == "cpu" else x),
    ),
    (lambda t: t.is_grad_enabled(), lambda t, x: t.set_grad_enabled(x)),
    (lambda t: t.is_anomaly_enabled(), lambda t, x: t.set_anomaly_enabled(x)),
    (lambda t: t.get_num_threads(), lambda t, x: t.set_num_threads(x)),
    (lambda t: t.get_deterministic_debug_mode(), lambda t, x: t.set_deterministic_debug_mode(x)),
    *map(_backend, ("cudnn.enabled", "cudnn.benchmark", "cudnn.deterministic", "mkldnn.enabled")),
    _backend("fp32_precision"),
    (lambda t: t.get_float32_matmul_precision(), lambda t, x: t.set_float32_matmul_precision(x)),
    _backend("cudnn.allow_tf32"),
    *(
        _backend(f"{name}.fp32_precision")
        for name in ("cudnn", "cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul")
    ),
)


def _read(setting: Setting, torch: Any) -> Any:
    """None where this torch lacks it, or won't say, as when old and new switches are mixed."""
    try:
        return setting[0](torch)
    except (AttributeError, RuntimeError, AssertionError):
        return None


def torch_defaults() -> list[Any]:
    """Empty unless torch has been imported."""
    torch = sys.modules.get("torch")
    return [_read(setting, torch) for setting in _TORCH] if torch else []


def _environment() -> dict[bytes, bytes]:
    # Copying os.environ itself takes a hundred times as long, which quick cells would feel.
    return dict(getattr(os.environ, "_data", os.environb))


@dataclass
class ProcessSettings:
    folder: str | None  # None if it has been deleted
    environment: dict[bytes, bytes]
    start_method: str | None  # multiprocessing's, which can be chosen only while it is None
    torch: list[Any]

    @classmethod
    def now(cls) -> "ProcessSettings":
        folder = None
        with contextlib.suppress(FileNotFoundError):
            folder = os.getcwd()
        start_method = multiprocessing.get_start_method(allow_none=True)
        return cls(folder, _environment(), start_method, torch_defaults())

    def restore(self) -> None:
        if self.folder:
            os.chdir(self.folder)
        if (environment := _environment()) != self.environment:
            for name in environment.keys() - self.environment.keys():
                del os.environb[name]
            os.environb.update(self.environment.items() - environment.items())
        multiprocessing.set_start_method(self.start_method, force=True)
        for setting, value in zip(_TORCH, self.torch, strict=False):
            if value is not None and _read(setting, sys.modules["torch"]) != value:
                setting[1](sys.modules["torch"], value)
