"""The launcher's settings that importing a user's module may change, to be put back."""

import contextlib
import multiprocessing
import os
from dataclasses import dataclass


def environment() -> dict[bytes, bytes]:
    # Copying os.environ itself takes a hundred times as long, which each import would feel.
    return dict(getattr(os.environ, "_data", os.environb))


@dataclass
class ProcessSettings:
    folder: str | None  # None if it has been deleted
    environment: dict[bytes, bytes]
    start_method: str | None  # multiprocessing's, which can be chosen only while it is None

    @classmethod
    def now(cls) -> "ProcessSettings":
        folder = None
        with contextlib.suppress(FileNotFoundError):
            folder = os.getcwd()
        start_method = multiprocessing.get_start_method(allow_none=True)
        return cls(folder, environment(), start_method)

    def restore(self) -> None:
        if self.folder:
            os.chdir(self.folder)
        if (now := environment()) != self.environment:
            for name in now.keys() - self.environment.keys():
                del os.environb[name]
            os.environb.update(self.environment.items() - now.items())
        multiprocessing.set_start_method(self.start_method, force=True)
