"""What a SLURM job does when it is told to stop, and what its next attempt runs first."""

import os
import signal
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hierfeat.store.records import Store
from hierfeat.store.writing import write_atomically
from hierfeat.sweeps import slurm
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.tracking.journal import Journal, append_event, read_journal
from hierfeat.sweeps.tracking.launch import Launch

DEADLINE_SECONDS = 3600  # for a controller that is down, which is also what enforces time limits
RESTING_SECONDS = 30  # the same for a job with nothing to do, which otherwise just ends
FREE_RESTS = 50  # the requeues of such a job that don't count towards cluster.max_requeues
TOO_LONG = "it is longer than the time limit. Raise cluster.timeout_min"


def _overran(store: Store) -> Path:
    return store.path / "launches" / "overran"


def long_cells_last(curves: Sequence[Curve], store: Store) -> list[Curve]:
    """Move the cells that once outlasted a whole attempt behind the others."""
    long = {path.name for path in _overran(store).glob("*")}
    front, back = [], []
    for curve in curves:
        if long.isdisjoint(curve.assigned):
            front.append(curve)
        elif curve.rule or curve.assigned <= long:  # a stopping rule needs the rungs in order
            back.append(curve)
        else:
            front.append(replace(curve, assigned=curve.assigned - long))
            back.append(replace(curve, assigned=curve.assigned & long))
    return front + back


def too_slow_in_stacks(curves: Sequence[Curve], store: Store) -> set[str]:
    """The IDs of the stacks that a whole attempt didn't bring to a checkpoint. Alone may do."""
    long = {path.name for path in _overran(store).glob("*")}
    cells = (cell for curve in curves if long & curve.assigned for cell in curve.work)
    late = (cell for cell in cells if cell.stack and cell.id in long)
    return {cell.stack_id for cell in late if not store.checkpoint_path(cell.id).exists()}


def give_up_long_cells(
    launch: Launch, path: Path, journal: Journal, slurm_id: str, number: int
) -> str:
    """Return why the job was stopped. `path` is the journal's, and `number` the signal's."""
    store, timed_out = launch.store, _timed_out(slurm_id, number)
    overran = journal.running & journal.first if timed_out else set()
    for cell in overran:
        write_atomically(_overran(store) / cell, "")
        if cell not in journal.stacked and not store.checkpoint_path(cell).exists():
            # Another attempt would get no further.
            append_event(path, "lost", cell=cell, cause=TOO_LONG, kind="", retry=True)
            journal.lost[cell] = TOO_LONG
    return "its job reached the time limit" if timed_out else "its job was stopped"


def requeue(launch: Launch, path: Path, slurm_id: str, reason: str, *, resting: bool) -> None:
    limit, free = launch.settings.max_requeues, min(read_journal(path).rests + resting, FREE_RESTS)
    if not limit or int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= limit + free:
        append_event(path, "end", reason=f"{reason}, with none of its {limit} requeues left")
    else:
        append_event(path, "pause", reason=reason, resting=resting)
        _requeue_with_retries(
            launch, slurm_id, reason, RESTING_SECONDS if resting else DEADLINE_SECONDS
        )


def _timed_out(slurm_id: str, number: int) -> bool:
    """A site with `send_user_signal` sends the time limit's warning on preemption too."""
    try:
        return number == signal.SIGUSR2 and not slurm.is_displaced(slurm_id)
    except slurm.SlurmError:
        return False  # in doubt, a cell gets another attempt


def _requeue_with_retries(launch: Launch, slurm_id: str, reason: str, seconds: float) -> None:
    deadline, pause = time.monotonic() + seconds, 0.5
    while not launch.halted():
        try:
            if slurm.needs_requeue(slurm_id):
                print(f"{reason}, and is requeued")
                slurm.requeue(slurm_id)
            return
        except slurm.SlurmError as error:
            if time.monotonic() > deadline or "disabled" in str(error):
                raise
            print(f"{error}. Trying again.")
            time.sleep(pause := min(2 * pause, 20))
