"""Show progress until no job has any of a sweep's cells left, or our own job ends."""

import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from hierfeat.cells.cell import Cell
from hierfeat.messages import log
from hierfeat.sweeps.planning.packing import seconds
from hierfeat.sweeps.slurm import SlurmError
from hierfeat.sweeps.tracking.display import duration, waiting_for
from hierfeat.sweeps.tracking.states import is_held
from hierfeat.sweeps.tracking.survey import Job, QueueCache, survey

LINE_SECONDS = 15  # between lines, where there is no terminal to draw a bar on
SLURM_SILENCE_SECONDS = 600


Attached = subprocess.Popen[bytes]  # our own local job


def follow(
    cells: Sequence[Cell],
    holders: Mapping[str, Job],
    attached: Attached | None,
    cache: QueueCache,
) -> None:
    """`holders` gives the job of each of the `cells`. `attached` is our own local job, if any."""
    launches = list({holders[c.id].launch.path: holders[c.id].launch for c in cells}.values())
    shares = defaultdict(list)
    for cell in cells:
        shares[holders[cell.id].launch.path, holders[cell.id].index].append(cell)
    on_slurm = any(launch.settings.kind == "slurm" for launch in launches)
    console = Console(stderr=True)
    columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
    began = answered = printed = time.monotonic()
    last_line, since, pause = "", time.time(), 0.5 if attached else 0.0
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=len(cells))
        while not ends_within(pause, attached):
            now, used = time.monotonic(), time.process_time()
            try:
                jobs = {(job.launch.path, job.index): job for job in survey(launches, cache)}
                answered = now
            except SlurmError as error:
                if now - answered > SLURM_SILENCE_SECONDS:
                    raise
                log.warning(f"{error}. Trying again.")
                pause = cache.seconds
                continue
            pairs = [(cell, jobs[key]) for key, share in shares.items() for cell in share]
            left = [(cell, job) for cell, job in pairs if is_held(cell.id, job)]
            if not left:
                return
            pairs = [(c, job) for c, job in pairs if not c.spare or c.id in job.journal.done]
            line = _describe(pairs) + waiting_for(job for _, job in left)
            text = line + _time_left(pairs, since)
            bar.update(task, completed=len(cells) - len(left), description=text)
            if not console.is_terminal and line != last_line and now - printed > LINE_SECONDS:
                log.info(text)
                last_line, printed = line, now
            # Read the journals less often as a sweep goes on, and spend a tenth of a core at most.
            pause = min(30, 1 + (now - began) / 20) if on_slurm else 0.5
            pause = max(pause, 10 * (time.process_time() - used))


def ends_within(pause: float, attached: Attached | None) -> bool:
    """Sleep, and return True at once if our own job ends meanwhile."""
    end, watched = time.monotonic() + pause, attached and attached.returncode is None
    while time.monotonic() < end:
        if attached and watched and attached.poll() is not None:
            return True
        time.sleep(0.01)
    return False


def _describe(pairs: Sequence[tuple[Cell, Job]]) -> str:
    counts: Counter[str] = Counter()
    for cell, job in pairs:
        for state in ("done", "skipped", "failed", "lost", "running"):
            counts[state] += cell.id in getattr(job.journal, state)
    done = f"{counts.pop('done'):,}/{len(pairs):,} done"
    return ", ".join([done, *(f"{count:,} {state}" for state, count in counts.items() if count)])


def _time_left(pairs: Sequence[tuple[Cell, Job]], since: float) -> str:
    """Scale the time so far by the estimated costs. A stopping rule only makes it shorter."""
    spent = sum(seconds(cell) for cell, job in pairs if cell.id in job.journal.done)
    left = sum(seconds(cell) for cell, job in pairs if is_held(cell.id, job))
    starts = [job.journal.started for _, job in pairs if job.journal.started]
    if not spent:
        return ""
    elapsed = max(0.0, time.time() - max(since, min(starts)))
    return f", about {duration(elapsed * left / spent)} left"
