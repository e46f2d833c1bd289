"""The board on disk: in a launch's folder, board/K.jsonl has job K's events, one to a line.

Only job K writes to it, so there are no locks. It is bookkeeping: the records hold the results.
"""

import contextlib
import math
import os
import time
from collections import deque
from typing import Any

from hierfeat.measuring.board import Board
from hierfeat.store.writing import with_retries
from hierfeat.sweeps.tracking.journal import append_events, parse_events
from hierfeat.sweeps.tracking.launch import Launch, Process


class BoardFiles:
    def __init__(self, launch: Launch, board: Board) -> None:
        self.folder, self.board = launch.path / "board", board
        self._read: dict[int, int] = {}  # each job's bytes so far
        self._polled = -math.inf
        self._lags = deque([0.0], maxlen=50)

    @property
    def lag(self) -> float:
        """How late the file system has lately shown what other machines wrote."""
        return max(self._lags)

    def tell(self, job: int, *events: dict[str, Any]) -> None:
        self.folder.mkdir(exist_ok=True)
        append_events(self.folder / f"{job}.jsonl", [x | {"time": time.time()} for x in events])
        self._catch_up(job)
        self.board.reveal()

    def poll(self) -> None:
        began = time.time()
        with contextlib.suppress(FileNotFoundError):  # listing also refreshes NFS's cache
            for name in with_retries(lambda: os.listdir(self.folder)):
                if name.removesuffix(".jsonl").isdecimal():
                    self._catch_up(int(name.removesuffix(".jsonl")))
        for attempt in self.board.live(began):
            if attempt.process and Process(**attempt.process).is_alive() is False:
                attempt.has_left = True
        self.board.reveal()
        self._polled = began

    def _catch_up(self, job: int) -> None:
        def unread() -> bytes:
            with (self.folder / f"{job}.jsonl").open("rb") as file:
                file.seek(self._read.get(job, 0))
                return file.read()

        text, now = with_retries(unread), time.time()
        *lines, last = text.split(b"\n")
        if last and parse_events([last]):  # or else it is being written
            lines, last = [*lines, last], b""
        self._read[job] = self._read.get(job, 0) + len(text) - len(last)
        events = parse_events([line for line in lines if line])
        for event in events:
            # What was there at the first look is as old as it says.
            self.board.apply(job, event, now if self._polled > 0 else min(now, event["time"]))
        if events and self._polled > 0 and len(self.board.latest) > 1:
            self._lags.append(max(0.0, self._polled - events[0]["time"]))
