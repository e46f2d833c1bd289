"""The command's side of a measurement: start its jobs once, follow them, and give the answer."""

import contextlib
import json
import math
import shutil
import time
from collections.abc import Sequence
from typing import Any

from hierfeat.cells.cell import Cell
from hierfeat.environment import hide
from hierfeat.errors import InputError
from hierfeat.measuring.answers import Measured, Stop
from hierfeat.measuring.bulletin import HEADING, Bulletin, latest_of_each
from hierfeat.measuring.concluding import (
    RESUME,
    STALLED,
    answer_from,
    conclude,
    read_board,
    still_counts,
)
from hierfeat.measuring.definition import Measurement
from hierfeat.measuring.ledger import Ledger, read_ledgers
from hierfeat.measuring.order import Order, subject_of
from hierfeat.measuring.proposer import propose
from hierfeat.measuring.ranges import D_IN_AN_INTERVAL, spaced
from hierfeat.measuring.terms import Clock, Ending, Interval, Proposal
from hierfeat.messages import log
from hierfeat.store.records import OnDamage
from hierfeat.sweeps import sweep as sweeps
from hierfeat.sweeps.backends.base import CancelledError, OpenWork
from hierfeat.sweeps.slurm import SlurmError, withdraw
from hierfeat.sweeps.tracking.display import command_for, job_names, waiting_for
from hierfeat.sweeps.tracking.findings import noting_once, report_notes
from hierfeat.sweeps.tracking.follow import Attached, ends_within
from hierfeat.sweeps.tracking.launch import CANCELLED as HALTED_BY_USER
from hierfeat.sweeps.tracking.launch import ORDER, Launch, Process, launch_paths
from hierfeat.sweeps.tracking.survey import Job, read_launches, survey, survey_or_guess

INTERRUPTED = Stop("interrupted", f"It was interrupted. {RESUME}")
CANCELLED = Stop("cancelled", f"It was cancelled. {RESUME}")
USUAL_N = 2**16  # for the memory that a job asks for, as the n that it will need is unknown


def run_measurement(measurement: Measurement, command: str) -> list[Measured]:
    """Ctrl-C doesn't raise: the groups that hadn't ended get the ending INTERRUPTED."""
    store, on_damage = measurement.sweep.store, sweeps.warning_once()
    is_new, attached, bulletin = not store.path.exists(), None, None
    stop: Ending | Stop = STALLED
    try:
        bulletin, attached = _begin(measurement, command, on_damage, detach=False)
        if bulletin:
            stop = _follow(bulletin, attached, on_damage)
    except KeyboardInterrupt:
        stop = INTERRUPTED
        sweeps.stop_process(attached)
        if bulletin and (jobs := _live_jobs(bulletin.launch, on_damage)):
            log.info(_going_on(bulletin, jobs))
    except CancelledError:
        stop = CANCELLED
    finally:
        sweeps.stop_process(attached)
    if not bulletin:
        return _from_the_store(measurement, on_damage, stop)
    try:
        measured = conclude(measurement, bulletin, stop)
    except InputError:  # as where the metric is not reported
        # Bad input leaves nothing behind, even where only the first cells could show it.
        if is_new and _holds_nothing_of_use(bulletin.launch, on_damage):
            shutil.rmtree(store.path, ignore_errors=True)
        raise
    if stop != INTERRUPTED:
        bulletin.mark_shown()
    return measured


def _holds_nothing_of_use(launch: Launch, on_damage: OnDamage) -> bool:
    """Whether all that its store has are this launch's cells, and none of them gave a value."""
    runs = (run for each in read_board(launch).runs for run in each.values())
    own = {key for index in range(launch.settings.jobs) for key in launch.assigned(index)}
    return (
        launch.settings.launcher == Process.current()
        and launch_paths(launch.store) == [launch.path]
        and not any(math.isfinite(run.value) for run in runs)
        and all(record.id in own for record in launch.store.records(on_damage))
    )


def detach(measurement: Measurement, command: str, **options: Any) -> Launch | None:
    """Start its jobs, unless it has some or needs none. `options` are those of `Order`."""
    on_damage = sweeps.warning_once()
    bulletin, _ = _begin(measurement, command, on_damage, detach=True, **options)
    if not bulletin:
        log.info("It has its answer, which the same command prints without --detach.")
        return None
    log.info(_going_on(bulletin, _live_jobs(bulletin.launch, on_damage)))
    return bulletin.launch


def _going_on(bulletin: Bulletin, jobs: Sequence[Job]) -> str:
    store = bulletin.launch.store
    text = (
        f"Measuring in the background, in {job_names(jobs)}. {command_for('status', store)} "
        f"follows it, and {command_for('cancel', store)} stops it.\n"
        "The same command, without --detach, waits for the answer and prints it."
    )
    return text + f" It will also be in {bulletin.log_path}." * bulletin.heading["detached"]


def _live_jobs(launch: Launch, on_damage: OnDamage) -> list[Job]:
    return [job for job in survey_or_guess([launch], on_damage) if job.active]


def _begin(
    measurement: Measurement, command: str, on_damage: OnDamage, *, detach: bool, **options: Any
) -> tuple[Bulletin | None, Attached | None]:
    """Return the launch to follow, or None if the store has the answer. And our own local job."""
    store, subject = measurement.sweep.store, subject_of(measurement.groups)
    while True:
        paths = launch_paths(store)
        bulletins = latest_of_each(read_launches(paths, on_damage))
        last = next((x for x in bulletins if x.heading["subject"] == subject), None)
        if last and _live_jobs(last.launch, on_damage) and not last.ended:
            log.info(f"It is running already, with the budget of: {last.heading['command']}")
            return last, None
        ledgers = read_ledgers(measurement.groups, store, on_damage)
        if last and not detach and _has_news(last, ledgers):
            return last, None
        measurement.prepare_store()
        order = Order.of(measurement, ledgers, **options)
        if not any(order.retries) and not any(x.ladders for x in _proposals(order, first=True)):
            return None, None
        heading = {"subject": subject, "command": hide(command), "detached": detach}
        files = {ORDER: order.text(), HEADING: json.dumps(heading)}
        work = OpenWork("hierfeat.measuring.job", files, _samples(measurement))
        backend = sweeps.backend_for(measurement.sweep, on_damage)
        if started := backend.start_open(work, paths, detach):  # or another launcher was first
            return Bulletin(started[0]), started[1]


def _has_news(bulletin: Bulletin, ledgers: Sequence[Ledger]) -> bool:
    """Whether it has an answer that nobody has seen, from records that still count."""
    if not bulletin.ended or bulletin.was_shown or bulletin.launch.is_copy():
        return False
    return still_counts(read_board(bulletin.launch), ledgers)


def _proposals(order: Order, *, first: bool) -> list[Proposal]:
    questions = (group.question for group in order.measurement.groups)
    clock = Clock(order.measurement.budget, first=first)
    return propose(list(zip(questions, order.runs, strict=True)), clock)


def _from_the_store(
    measurement: Measurement, on_damage: OnDamage, stop: Ending | Stop
) -> list[Measured]:
    measurement.prepare_store()
    ledgers = read_ledgers(measurement.groups, measurement.sweep.store, on_damage)
    proposals = _proposals(Order.of(measurement, ledgers), first=False)
    return answer_from(measurement, ledgers, proposals, stop)


def _samples(measurement: Measurement) -> list[Cell]:
    """Cells such as its jobs will run: on SLURM, one for each d."""
    cells = [group.sample for group in measurement.groups]
    for group in measurement.groups if measurement.sweep.cluster.kind == "slurm" else ():
        asked, values = group.question.d, tuple(x.high for x in group.question.tuned.values())
        for d in spaced(asked, D_IN_AN_INTERVAL) if isinstance(asked, Interval) else asked:
            for n in (USUAL_N, group.sample.n):
                with contextlib.suppress(InputError):
                    cells.append(group.cell(d, n, 0, values))
                    break
    return cells


def _follow(bulletin: Bulletin, attached: Attached | None, on_damage: OnDamage) -> Ending | Stop:
    """Wait until no job is left, and return the ending for a launch that has none of its own."""
    launch, cache, began = bulletin.launch, sweeps.queue_cache(), time.monotonic()
    told: dict[object, str] = {}
    while True:
        if attached and attached.poll() is None:
            jobs, is_over = [], False
        else:
            jobs = survey_or_guess([launch], on_damage, cache)
            is_done = bulletin.ended or launch.halted()
            is_over = not any(job.state == "running" if is_done else job.alive for job in jobs)
        _tell(bulletin, jobs, told)
        if is_over:
            break
        on_slurm = launch.settings.kind == "slurm"
        ends_within(min(10, 0.5 + (time.monotonic() - began) / 50) if on_slurm else 0.25, attached)
    report_notes(jobs, noting_once())
    if any(job.slurm_id and not job.journal.ended for job in jobs):
        with contextlib.suppress(SlurmError):  # they would only start and exit
            queued = (job for job in survey([launch], thorough=True) if job.alive)
            withdraw([job.slurm_id for job in queued if job.slurm_id], launch.settings.clusters)
    if launch.halted() == HALTED_BY_USER:
        return CANCELLED
    reasons = (job.halted or job.journal.reason for job in jobs)
    reason = next(filter(None, reasons), "they were killed").partition("\n")[0].rstrip(".")
    return Ending("failed", f"Its jobs ended before the answer: {reason}. {RESUME}")


def _tell(bulletin: Bulletin, jobs: Sequence[Job], told: dict[object, str]) -> None:
    """Show each line whose state has changed, and each new kind of failure."""
    progress, lines = bulletin.progress, list[tuple[object, str, str]]()
    if queued := [job for job in jobs if job.slurm_id and job.alive]:
        why = "" if any(job.state == "running" for job in queued) else waiting_for(queued)
        if why or "jobs" not in told:
            lines.append(("jobs", why, f"Jobs: {job_names(queued)}{why}"))
    for level, text in progress.get("notes", ()):
        if told.get(text) != text:
            told[text] = text
            log.log(level, text)
    lines += [(cause, cause, cause) for cause in progress.get("causes", ())]
    if not bulletin.ended:
        pairs = zip(progress.get("states", ()), progress.get("lines", ()), strict=True)
        lines += [(index, *pair) for index, pair in enumerate(pairs)]
    for key, state, line in lines:
        if told.get(key) != state:
            told[key] = state
            log.info(line)
