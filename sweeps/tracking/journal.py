"""A job's log of events: a line of JSON for each event, appended by that job alone."""

import contextlib
import json
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hierfeat.store.writing import append_lines, with_retries
from hierfeat.sweeps.tracking.launch import Process


@dataclass
class Journal:
    """The events so far, added up. Cells are named by id."""

    process: Process | None = None  # the latest attempt's
    slurm_id: str | None = None
    started: float | None = None  # the first attempt's time
    running: set[str] = field(default_factory=set)
    stacked: set[str] = field(default_factory=set)  # whose last event is that they joined a stack
    first: set[str] = field(default_factory=set)  # begun before this attempt had finished any
    progressed: bool = False  # in this attempt
    done: set[str] = field(default_factory=set)
    diverged: set[str] = field(default_factory=set)  # they are done too
    skipped: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)  # to the cause
    lost: dict[str, str] = field(default_factory=dict)  # to the way that its worker died
    failing_kinds: set[str] = field(default_factory=set)  # of the curves that had either
    new_causes: list[str] = field(default_factory=list)  # of those that hadn't failed before
    rests: int = 0  # how often it was requeued for having nothing to do
    notes: list[str] = field(default_factory=list)  # for the launcher to give
    ended: bool = False  # for good: it won't be requeued
    reason: str | None = None  # why it stopped before its last cell

    def has_settled(self, cell: str) -> bool:
        return cell in self.done or cell in self.skipped or cell in self.failed or cell in self.lost

    def unsettled(self, cells: Iterable[str]) -> frozenset[str]:
        return frozenset(cell for cell in cells if not self.has_settled(cell))

    def apply(self, entry: dict[str, Any]) -> None:
        event, cell = entry["event"], entry.get("cell", "")
        # A cell that is found in the store takes none of the attempt's time.
        self.progressed |= event in ("done", "diverged") and cell in self.running
        self.running.discard(cell)  # which is all that `waiting` says
        self.stacked.discard(cell)
        if event == "start":
            self.process, self.slurm_id = Process(**entry["process"]), entry["slurm_id"]
            self.started = self.started or entry["time"]
            self.running, self.ended, self.reason = set(), False, None
            self.first, self.progressed = set(), False
        elif event == "joined":
            self.apply(entry | {"event": "running"})
            self.stacked.add(cell)
        elif event == "note":
            self.notes.append(entry["text"])
        elif event == "diverged":
            self.diverged.add(cell)
            self.apply(entry | {"event": "done"})
        elif event in ("running", "done", "skipped"):
            if event == "running":  # a measurement's job may take a cell again
                self.skipped.discard(cell)
                self.lost.pop(cell, None)
            getattr(self, event).add(cell)
            if event == "running" and not self.progressed:
                self.first.add(cell)
        elif event in ("failed", "lost"):
            getattr(self, event)[cell] = entry["cause"]
            self.failing_kinds.add(entry["kind"])
            if not entry["retry"]:
                self.new_causes.append(entry["cause"])
        elif event in ("pause", "end"):
            self.running, self.ended, self.reason = set(), event == "end", entry["reason"]
            self.rests += entry.get("resting", False)


def read_journal(path: Path) -> Journal:
    journal = Journal()
    with contextlib.suppress(FileNotFoundError):
        lines = with_retries(path.read_bytes).split(b"\n")
        for entry in parse_events([line for line in lines if line]):
            journal.apply(entry)
    return journal


def parse_events(lines: list[bytes]) -> list[dict[str, Any]]:
    """Leave out any line that is being written, or was cut short."""
    try:
        return list(json.loads(b"[" + b",".join(lines) + b"]"))
    except ValueError:
        half = len(lines) // 2
        return parse_events(lines[:half]) + parse_events(lines[half:]) if half else []


def append_event(path: Path, event: str, **details: Any) -> None:
    append_events(path, [{"event": event, "time": time.time(), **details}])


def append_events(path: Path, entries: Iterable[dict[str, Any]]) -> None:
    append_lines(path, [json.dumps(entry) for entry in entries])


def cause_pattern(cause: str) -> str:
    """Return a key that is equal for causes that differ only in their numbers."""
    return re.sub(r"\d+(\.\d+)?(e[-+]?\d+)?", "#", cause)
