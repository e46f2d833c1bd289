"""Which of a store's jobs are alive, and how to stop them."""

import contextlib
import math
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hierfeat.errors import InputError, StoreError
from hierfeat.store.records import OnDamage
from hierfeat.sweeps import slurm
from hierfeat.sweeps.tracking.journal import Journal, read_journal
from hierfeat.sweeps.tracking.launch import CANCELLED, Launch

# A process on another machine is taken for dead once its file is this old. Live ones touch it.
SILENCE_SECONDS = 120
CANCEL_SECONDS = 60


@dataclass(frozen=True)
class Job:
    launch: Launch
    index: int
    journal: Journal
    slurm_id: str | None
    state: str  # running, pending or ended
    halted: str | None
    waiting_for: str = ""  # SLURM's reason, such as Priority or PartitionTimeLimit

    @property
    def alive(self) -> bool:
        return self.state != "ended"

    @property
    def active(self) -> bool:
        """Whether it may still run cells."""
        return self.alive and not self.halted

    @property
    def name(self) -> str:
        process = self.journal.process
        return self.slurm_id or (f"pid {process.pid} on {process.host}" if process else "starting")

    def why_lost(self, cell_id: str) -> str:
        if cause := self.journal.lost.get(cell_id) or self.halted or self.journal.reason:
            return cause
        if cell_id in self.journal.skipped:
            return "its job skipped it, on the ladder of another sweep"
        if cell_id in self.journal.done:
            return "its record is damaged, stale or deleted"
        if self.journal.process is None:
            return "its job ended before it reached a cell"
        return "its job was killed"


@contextlib.contextmanager
def reporting_damage(path: Path, on_damage: OnDamage) -> Iterator[None]:
    """A launch's files are only bookkeeping, so a bad one is named and passed over."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        pass  # its launcher has withdrawn it
    except (OSError, ValueError, TypeError, KeyError) as error:
        on_damage(StoreError(f"{path} is damaged ({error}), and is ignored."))


def read_launches(paths: Sequence[Path], on_damage: OnDamage) -> list[Launch]:
    launches = []
    for path in paths:
        with reporting_damage(path / "launch.json", on_damage):
            launches.append(Launch.read(path))
    return launches


class QueueCache:
    """Asks squeue, but not again within `seconds` unless jobs have been submitted since."""

    def __init__(self, seconds: float = 0.0) -> None:
        self.seconds, self._time = seconds, -math.inf
        self._seen: set[tuple[Path, int]] = set()
        self._rows: dict[str, list[slurm.Queued]] = {}

    def rows(self, launches: Sequence[Launch]) -> dict[str, list[slurm.Queued]]:
        """Return the unfinished jobs on each cluster that the launches use."""
        asked = {(launch.path, len(launch.slurm_ids())) for launch in launches}
        if not asked <= self._seen or time.monotonic() - self._time >= self.seconds:
            names = {launch.settings.job_name for launch in launches}
            clusters = {launch.settings.clusters for launch in launches}
            self._rows = {cluster: slurm.queue(names, cluster) for cluster in clusters}
            self._seen, self._time = asked, time.monotonic()
        return self._rows


def survey(
    launches: Sequence[Launch], cache: QueueCache | None = None, *, thorough: bool = False
) -> list[Job]:
    """Raises SlurmError where SLURM may have some of the jobs, and can't be asked.

    `thorough` also finds jobs that have written their last event, which SLURM may start again.
    """
    # The order matters. A job is in the queue before its id is saved, which is before its
    # launcher exits, and it writes its last event before it leaves the queue.
    before = [(launch, _is_launching(launch), launch.slurm_ids()) for launch in launches]
    thorough = thorough and slurm.is_installed()
    asked = [launch for launch in launches if _may_be_queued(launch, thorough)]
    rows = (cache or QueueCache()).rows(asked) if asked else {}
    return [
        job
        for launch, starting, saved in before
        for job in _jobs(launch, starting, saved, _own_rows(launch, rows), thorough)
    ]


def survey_or_guess(
    launches: Sequence[Launch], warn: OnDamage, cache: QueueCache | None = None
) -> list[Job]:
    """Like `survey`, but warn and go on where SLURM can't be asked."""
    try:
        return survey(launches, cache)
    except slurm.SlurmError as error:
        here = slurm.is_installed()  # if not, this is a machine away from the cluster
        guess = "queued" if here else "lost"
        warn(StoreError(f"{error}. Jobs that haven't ended are taken to be {guess}."))
    jobs: list[Job] = []
    for launch in launches:
        starting, saved = _is_launching(launch), launch.slurm_ids()
        rows = {job: slurm.Queued(job, "UNKNOWN", "", "") for job in saved if here}
        jobs += _jobs(launch, starting, saved, rows, False)
    return jobs


def _own_rows(launch: Launch, rows: dict[str, list[slurm.Queued]]) -> dict[str, slurm.Queued]:
    """SLURM reuses IDs, so a launch's jobs are known by its token in their script's path."""
    name = f"{launch.settings.job_name}|"
    return {
        row.id: row
        for row in rows.get(launch.settings.clusters, [])
        if row.label.startswith(name) and f"/launches/{launch.name}/" in row.label
    }


def _jobs(
    launch: Launch, starting: bool, saved: list[str], rows: dict[str, slurm.Queued], thorough: bool
) -> Iterator[Job]:
    halted, copy = launch.halted(), launch.is_copy()
    written = set(launch.path.glob("journals/*"))  # listing also refreshes NFS's cache
    paths = [launch.journal_path(index) for index in range(launch.settings.jobs)]
    journals = [read_journal(path) if path in written else Journal() for path in paths]
    # Jobs that SLURM took, though the launcher never learned their IDs, are in the same order.
    unknown = rows.keys() - {*saved, *(journal.slurm_id for journal in journals)}
    unsaved = iter(sorted(unknown, key=lambda job: [int(x) for x in re.findall(r"\d+", job)]))
    for index, (path, journal) in enumerate(zip(paths, journals, strict=True)):
        slurm_id = saved[index] if index < len(saved) else journal.slurm_id or next(unsaved, None)
        row = rows.get(slurm_id or "")
        if copy or (journal.ended and not (row and thorough)):
            state = "ended"
        elif launch.settings.kind == "local" and journal.process:
            state = "running" if is_alive(journal.process.is_alive(), path) else "ended"
        elif row:
            # The queue's answer may be a little old, so the journal says whether it runs now.
            begun = journal.process and not journal.reason and is_alive(None, path)
            state = "running" if begun or row.state == "RUNNING" else "pending"
        else:
            state = "pending" if starting and index >= len(saved) and not halted else "ended"
        if state == "ended" and not journal.ended and path in written:
            journal = read_journal(path)  # it may have written more before it went
        waits = row and state == "pending" and row.state == "PENDING" and row.reason != "None"
        yield Job(
            launch, index, journal, slurm_id, state, halted, row.reason if row and waits else ""
        )


def _is_launching(launch: Launch) -> bool:
    return is_alive(launch.settings.launcher.is_alive(), launch.path)


def is_alive(seen: bool | None, touched: Path) -> bool:
    """Whether a process lives, by what was `seen` of it, or else by the file that it touches."""
    if seen is not None:
        return seen
    return touched.exists() and time.time() - touched.stat().st_mtime < SILENCE_SECONDS


def _may_be_queued(launch: Launch, thorough: bool) -> bool:
    if launch.settings.kind != "slurm" or launch.is_copy():
        return False
    return thorough or not has_ended(launch)


def has_ended(launch: Launch) -> bool:
    """Whether each of its jobs has written its last event, or was withdrawn from the queue."""
    is_over = launch.is_concluded()
    journals = (read_journal(launch.journal_path(i)) for i in range(launch.settings.jobs))
    return all(x.ended or (is_over and bool(x.reason or not x.process)) for x in journals)


def cancel(launches: Sequence[Launch]) -> list[Job]:
    """Stop the launches' jobs and wait, within reason, until they have gone. Return them."""
    jobs = left = [job for job in survey(launches, thorough=True) if job.alive]
    launches = list({job.launch.path: job.launch for job in jobs}.values())
    for launch in launches:
        # Every job watches for this, wherever it runs. On a full disk scancel still works.
        with contextlib.suppress(StoreError):
            launch.halt(launch.halted() or CANCELLED)
    deadline, pause = time.monotonic() + CANCEL_SECONDS, 1.0
    while left and time.monotonic() < deadline:
        # Repeat it, as a job that was being requeued comes back.
        on_slurm = [job for job in left if job.slurm_id]
        for cluster in {job.launch.settings.clusters for job in on_slurm}:
            ids = [str(job.slurm_id) for job in on_slurm if job.launch.settings.clusters == cluster]
            slurm.cancel(ids, cluster)
        time.sleep((pause := min(2 * pause, 10)) if on_slurm else 0.1)
        left = [job for job in survey(launches, thorough=True) if job.alive]
    return jobs
