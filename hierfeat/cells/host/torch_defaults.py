"""The settings of torch that change results, as text. Nothing imports torch to read them."""

import ast
import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple


class _Setting(NamedTuple):
    initial: str
    get: Callable[[], Any]
    set: Callable[[Any], Any]


def _flag(torch: Any, path: str, initial: str) -> _Setting:
    *parents, name = path.split(".")

    def owner() -> Any:
        return functools.reduce(getattr, parents, torch.backends)

    return _Setting(initial, lambda: getattr(owner(), name), lambda x: setattr(owner(), name, x))


@functools.cache
def _settings(torch: Any) -> dict[str, _Setting]:
    """Where two overlap, the finer one comes later."""
    settings = {
        "dtype": _Setting("torch.float32", torch.get_default_dtype, torch.set_default_dtype),
        "device": _Setting(
            "'cpu'",
            lambda: str(torch.get_default_device()),
            lambda device: torch.set_default_device(None if device == "cpu" else device),
        ),
        "grad_enabled": _Setting("True", torch.is_grad_enabled, torch.set_grad_enabled),
        "deterministic": _Setting(
            "0", torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode
        ),
        "float32_matmul_precision": _Setting(
            "'highest'", torch.get_float32_matmul_precision, torch.set_float32_matmul_precision
        ),
    }
    for device, dtype in ("cpu", "torch.bfloat16"), ("cuda", "torch.float16"):
        for name, initial, get, put in (
            ("autocast", "False", torch.is_autocast_enabled, torch.set_autocast_enabled),
            ("autocast_dtype", dtype, torch.get_autocast_dtype, torch.set_autocast_dtype),
        ):
            settings[f"{device}.{name}"] = _Setting(
                initial, functools.partial(get, device), functools.partial(put, device)
            )
    flags = {
        "cudnn.enabled": "True",
        "cudnn.benchmark": "False",
        "cudnn.deterministic": "False",
        "cudnn.allow_tf32": "True",
        "mkldnn.enabled": "True",
        "cuda.matmul.allow_fp16_reduced_precision_reduction": "True",
        "cuda.matmul.allow_bf16_reduced_precision_reduction": "True",
        "fp32_precision": "'none'",
        "cuda.matmul.fp32_precision": "'none'",
        "mkldnn.matmul.fp32_precision": "'none'",
        "cudnn.fp32_precision": "'none'",
        "cudnn.conv.fp32_precision": "'tf32'",
        "cudnn.rnn.fp32_precision": "'tf32'",
    }
    return settings | {path: _flag(torch, path, initial) for path, initial in flags.items()}


def _read(setting: _Setting) -> str:
    """Older versions lack some settings, and newer ones won't read a coarse one beside a fine."""
    try:
        return repr(setting.get())
    except (AttributeError, RuntimeError):
        return setting.initial


def current() -> dict[str, str]:
    """Return the settings that differ from torch's defaults."""
    settings = _settings(sys.modules["torch"]) if "torch" in sys.modules else {}
    values = {name: _read(setting) for name, setting in settings.items()}
    return {name: value for name, value in values.items() if value != settings[name].initial}


def differences(wanted: Mapping[str, str], found: Mapping[str, str]) -> dict[str, str]:
    """What to apply to get from one result of `current` to another."""
    if wanted == found:
        return {}
    settings = _settings(sys.modules["torch"])
    return {name: settings[name].initial for name in found} | dict(wanted)


def apply(values: Mapping[str, str]) -> None:
    if not values:
        return
    torch = importlib.import_module("torch")
    for name, setting in _settings(torch).items():
        if name in values and (text := values[name]) != _read(setting):
            is_dtype = text.startswith("torch.")
            setting.set(getattr(torch, text[6:]) if is_dtype else ast.literal_eval(text))


def switch_off_tf32() -> None:
    """TF32 keeps 10 bits, and is torch's default for convolutions and recurrent layers on a GPU."""
    torch = importlib.import_module("torch")
    cudnn = torch.backends.cudnn
    torch.set_float32_matmul_precision("highest")
    cudnn.allow_tf32 = False
    # From torch 2.9 there are finer switches too. It refuses to read them if the two disagree.
    if hasattr(torch.backends, "fp32_precision"):
        cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"


@contextlib.contextmanager
def initial() -> Iterator[None]:
    """Put torch's settings at their defaults within the block."""
    before = current()
    try:
        apply(differences({}, before))
        yield
    finally:
        apply(differences(before, current()))
