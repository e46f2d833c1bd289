"""What a measurement says on standard error, as it goes and at its end."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hierfeat.analysis.estimation.cautions import RUN_NEXT
from hierfeat.analysis.tables.curves import group_name
from hierfeat.measuring.answers import Measured, summary_of
from hierfeat.measuring.groups import Group
from hierfeat.measuring.lengths import LONGER
from hierfeat.measuring.terms import Clock, Proposal, Run
from hierfeat.messages import NOTE, log
from hierfeat.store.limits import LENGTH
from hierfeat.sweeps.tracking.display import duration, plural
from hierfeat.sweeps.tracking.journal import cause_pattern

MOST_CAUSES = 3  # of failures, that are shown for each group
MOST_NOTES = 20  # as one may name its cell


def state_of(group: Group, proposal: Proposal) -> str:
    """A group's k so far, or else how far it has got."""
    name, fit = group_name(group.labels), proposal.fit
    if fit is not None and fit.k is not None:
        span = f"{fit.curves.symbol} = {fit.usable[0].d:g} to {fit.usable[-1].d:g}"
        return f"{name}: k = {fit.k:.2f} [{fit.k_low:.2f}, {fit.k_high:.2f}], {span}"
    ds = ", ".join(f"{d:g}" for d in sorted({ladder.d for ladder in proposal.ladders}))
    return f"{name}: no k yet" + (f", working at {group.question.axis} = {ds}" if ds else "")


def progress_line(group: Group, proposal: Proposal, runs: Sequence[Run], clock: Clock) -> str:
    parts, failed = [plural(sum(bool(x.id) for x in runs), "cell")], sum(x.has_failed for x in runs)
    parts += [f"{failed:,} failed"] * bool(failed)
    if proposal.forecast and not proposal.ending:
        cost = duration(proposal.forecast / clock.workers + clock.overhead)
        parts.append(f"about {cost} to ±{group.question.precision:g}")
    return f"{state_of(group, proposal)} ({', '.join(parts)}, {duration(clock.left)} left)"


def failure_lines(groups: Sequence[Group], runs: Sequence[Sequence[Run]]) -> list[str]:
    """One for the first run with each kind of cause."""
    lines = []
    for group, its in zip(groups, runs, strict=True):
        kinds: dict[str, Run] = {}
        for run in (run for run in its if run.has_failed):
            kinds.setdefault(cause_pattern(run.cause), run)
        for run in list(kinds.values())[:MOST_CAUSES]:
            where = f"{group.question.axis}={run.d:g} n={run.n} seed={run.seed}"
            lines.append(f"{group_name(group.labels)}: a run failed, at {where}: {run.cause}.")
    return lines


def tell_endings(measured: Sequence[Measured]) -> None:
    for level, line in closing_lines(measured):
        log.log(level, line)


def closing_lines(measured: Sequence[Measured]) -> Iterator[tuple[int, str]]:
    """Each with its level of logging."""
    for each in measured:
        yield logging.INFO, f"{each.curves.name}: {each.ending.message}"
        if steps := _describe_training(each):
            yield logging.INFO, f"  {steps}"
    doubts = [f"{each.curves.name}: {doubt}" for each in measured for doubt in each.doubts]
    for warning in (*doubts, *summary_of(measured).cautions):
        # The ending has said why the n that a warning would have run next weren't run.
        yield logging.WARNING, warning.partition(RUN_NEXT)[0]


def _describe_training(measured: Measured) -> str:
    known, symbol = {d: x for d, x in measured.training.items() if x.steps}, measured.curves.symbol
    parts = [
        f"{x.steps:,} at {symbol}={d:g}" + f" ({LENGTH}={x.length})" * (x.length > 1)
        for d, x in known.items()
    ]
    holds = all(each.holds for each in known.values())
    checked = f" n* holds with {LONGER} times as many." * holds
    return f"steps near n*: {', '.join(parts)}.{checked}" if parts else ""


class Overheard(logging.Handler):
    """Keeps a job's notes and warnings, for the command that follows it."""

    def __init__(self) -> None:
        super().__init__(NOTE)
        self.levels: dict[str, int] = {}  # by their text

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.levels) < MOST_NOTES:
            self.levels.setdefault(record.getMessage(), record.levelno)


@contextmanager
def without_repeats() -> Iterator[None]:
    """Planning many cells, and reading the store twice, would repeat notes and warnings."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        repeated = record.levelno >= NOTE and record.getMessage() in seen
        seen.add(record.getMessage())
        return not repeated

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
