"""What a measurement's launch tells those who look on, in small files in its folder.

measurement.json  its subject and its command
progress.json     each group's latest line, and the kinds of failure and the warnings so far
ended.json        there once a job has found that it is over
shown             there once a command has printed that answer
"""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hierfeat.environment import hide
from hierfeat.store.writing import with_retries, write_atomically
from hierfeat.sweeps.tracking.launch import ENDED, Launch

HEADING = "measurement.json"
LOGS = "measuring"  # the folder in which the answers of detached ones are left


@dataclass(frozen=True)
class Bulletin:
    launch: Launch

    def _read(self, name: str) -> dict[str, Any]:
        with contextlib.suppress(OSError, ValueError, TypeError):  # it is only bookkeeping
            return dict(json.loads(with_retries((self.launch.path / name).read_bytes)))
        return {}

    def _write(self, name: str, content: dict[str, Any]) -> None:
        self.launch.store.check_anchor()
        write_atomically(self.launch.path / name, json.dumps(hide(content)), sync=False)

    @property
    def heading(self) -> dict[str, Any]:
        """`subject`, `command` and `detached`. It is empty for a sweep's launch."""
        return self._read(HEADING)

    @property
    def progress(self) -> dict[str, Any]:
        """`states` and `lines`, by group, `causes`, and `notes` with their levels of logging."""
        return self._read("progress.json")

    def tell_progress(self, progress: dict[str, Any]) -> None:
        self._write("progress.json", progress)

    @property
    def ended(self) -> dict[str, Any]:
        """The `clock` of the last proposals, whether it `overran`, and a `line` for `status`."""
        return self._read(ENDED)

    def tell_end(self, clock: Sequence[Any], overran: bool, line: str) -> None:
        self._write(ENDED, {"clock": list(clock), "overran": overran, "line": line})

    @property
    def was_shown(self) -> bool:
        return (self.launch.path / "shown").exists()

    def mark_shown(self) -> None:
        with contextlib.suppress(OSError):  # the store may be read-only
            (self.launch.path / "shown").touch()

    @property
    def log_path(self) -> Path:
        return self.launch.store.path / LOGS / f"{self.launch.token}.log"


def latest_of_each(launches: Sequence[Launch]) -> Iterator[Bulletin]:
    """The last launch of each measurement."""
    bulletins = {x.heading.get("subject"): x for x in map(Bulletin, launches)}
    return (bulletin for subject, bulletin in bulletins.items() if subject)
