"""The interface that every backend meets."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hierfeat.cells.cell import Cell
from hierfeat.errors import StoreError
from hierfeat.messages import OnNote
from hierfeat.store.provenance import git_commit, local_changes
from hierfeat.store.records import OnDamage
from hierfeat.sweeps.planning.definition import Sweep
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.planning.stacks import alone_note, stack_size
from hierfeat.sweeps.tracking.findings import noting_once
from hierfeat.sweeps.tracking.follow import Attached
from hierfeat.sweeps.tracking.launch import Launch, Process, Settings
from hierfeat.sweeps.tracking.plan import Plan

UNFORKED = "only a fork keeps their code apart, and cluster.isolate is false"


class CancelledError(StoreError):
    """`hierfeat cancel` has stopped a launch that was waiting to be submitted."""


@dataclass(frozen=True)
class OpenWork:
    """For jobs that choose their own cells."""

    module: str  # whose `main` is such a job
    files: dict[str, str]  # for the launch's folder
    samples: list[Cell]  # such as they will choose


@dataclass
class Backend:
    sweep: Sweep
    on_damage: OnDamage
    note: OnNote = field(default_factory=noting_once, kw_only=True)

    def check(self, cells: Sequence[Cell]) -> None:
        """Raise InputError for a cell that can't run here."""
        raise NotImplementedError

    def has_gpu(self, cell: Cell) -> bool:
        raise NotImplementedError

    def stack_size(self, cell: Cell) -> int:
        """How many such cells a worker trains together, or 0 if it has no stack."""
        cluster = self.sweep.cluster
        return stack_size(cell, cluster.stack, on_gpu=self.has_gpu(cell), isolate=cluster.isolate)

    def describe(self, plan: Plan) -> list[str]:
        """Return a line for each kind of job that `start` would make."""
        raise NotImplementedError

    def start(self, plan: Plan, detach: bool) -> Attached | None:
        """Start jobs for the plan's work. Return the process, if one must end with this one."""
        raise NotImplementedError

    def start_open(
        self, work: OpenWork, after: Sequence[Path], detach: bool
    ) -> tuple[Launch, Attached | None] | None:
        """Likewise, as the launch after these. Return None if another launcher was first."""
        raise NotImplementedError

    def open_settings(self, work: OpenWork) -> Settings:
        curves = [Curve([cell]) for cell in work.samples] * 2
        return replace(self.settings(Plan([], {}, set(), curves, [])), easiest=[])

    def _note_lone_cells(self, plan: Plan) -> None:
        cells = [cell for curve in plan.work for cell in curve.cells if cell.stack or cell.alone]
        if self.sweep.cluster.stack != 1 and len(cells) > 1:
            for cell in cells:
                if not self.stack_size(cell):
                    self.note(alone_note(cell, cell.alone or UNFORKED))

    def settings(self, plan: Plan) -> Settings:
        easiest = {curve.trainer: curve for curve in sorted(plan.work, key=lambda curve: -curve.d)}
        self._note_lone_cells(plan)
        return Settings(
            kind=self.sweep.cluster.kind,
            store=str(self.sweep.store.path),
            directory=os.getcwd(),
            config_dirs=self.sweep.config_dirs,
            device=self.sweep.device,
            isolate=self.sweep.cluster.isolate,
            stack=self.sweep.cluster.stack,
            commit=git_commit(),
            changes=local_changes(),
            rivals=plan.rivals,
            launcher=Process.current(),
            jobs=1,
            easiest=sorted(curve.kind for curve in easiest.values()),
        )
