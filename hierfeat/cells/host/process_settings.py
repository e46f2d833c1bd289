"""The settings of a process that a user's code may change: how to read them and put them back."""

import contextlib
import multiprocessing
import os
import sys
from dataclasses import dataclass

from hierfeat.cells.host import torch_defaults

TorchState = tuple[dict[str, str], int, bool]  # its defaults, its threads, and anomaly detection


def torch_state() -> TorchState | None:
    """None unless torch has been imported."""
    if not (torch := sys.modules.get("torch")):
        return None
    return torch_defaults.current(), torch.get_num_threads(), torch.is_anomaly_enabled()


def _environment() -> dict[bytes, bytes]:
    # Copying os.environ itself takes a hundred times as long, which quick cells would feel.
    return dict(getattr(os.environ, "_data", os.environb))


@dataclass
class ProcessSettings:
    folder: str | None  # None if it has been deleted
    environment: dict[bytes, bytes]
    start_method: str | None  # multiprocessing's, which can be chosen only while it is None
    torch: TorchState | None

    @classmethod
    def now(cls) -> "ProcessSettings":
        folder = None
        with contextlib.suppress(FileNotFoundError):
            folder = os.getcwd()
        start_method = multiprocessing.get_start_method(allow_none=True)
        return cls(folder, _environment(), start_method, torch_state())

    def restore(self) -> None:
        if self.folder:
            os.chdir(self.folder)
        if (environment := _environment()) != self.environment:
            for name in environment.keys() - self.environment.keys():
                del os.environb[name]
            os.environb.update(self.environment.items() - environment.items())
        multiprocessing.set_start_method(self.start_method, force=True)
        if self.torch and (now := torch_state()) and now != self.torch:
            defaults, threads, anomaly = self.torch
            torch_defaults.apply(torch_defaults.differences(defaults, now[0]))
            sys.modules["torch"].set_num_threads(threads)
            sys.modules["torch"].set_anomaly_enabled(anomaly)
