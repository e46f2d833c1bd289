"""What a finished sweep says about its results: divergence, stops and tunings."""

from collections import Counter
from collections.abc import Iterable

from hierfeat.messages import OnNote, log, note
from hierfeat.store.records import DIVERGED
from hierfeat.sweeps.planning.definition import Sweep
from hierfeat.sweeps.planning.ladder import Results
from hierfeat.sweeps.tracking.display import labels, plural
from hierfeat.sweeps.tracking.journal import cause_pattern
from hierfeat.sweeps.tracking.survey import Job


def noting_once() -> OnNote:
    """For one sweep or measurement. Notes that differ only in their numbers count as one."""
    given: set[str] = set()

    def note_once(text: str) -> None:
        if (pattern := cause_pattern(text)) not in given:
            given.add(pattern)
            note(text)

    return note_once


def report_notes(jobs: Iterable[Job], note_once: OnNote) -> None:
    """Pass on what the jobs found as they ran."""
    for text in dict.fromkeys(text for job in jobs for text in job.journal.notes):
        note_once(text)


def report_findings(sweep: Sweep, results: Results) -> None:
    if diverged := [sweep.cells[key] for key, found in results.items() if found.get(DIVERGED)]:
        log.warning(
            f"{plural(len(diverged), 'cell')} diverged, such as {labels(diverged)[0]}. "
            "They are done, and count as not reaching any threshold."
        )
    _report_stops(sweep, results)
    for tuning in dict.fromkeys(tuning for tuning, _ in sweep.tunings):
        best = "highest" if tuning.rising else "lowest"
        log.info(
            f"`hierfeat fit` will take the {' and '.join(tuning.over)} with the {best} {tuning.by}."
        )
    for tuning, cells in sweep.tunings:
        for doubt in tuning.doubts(cells, results, sweep.store):
            log.warning(f"{cells[0].trainer}: {doubt}")


def _report_stops(sweep: Sweep, results: Results) -> None:
    capped, seen = 0, Counter[str]()
    for curve in sweep.curves:
        if curve.rule and curve.stop(results) is None:
            capped += not curve.missing(results)
        elif curve.rule and curve.rule.guessed and (goal := curve.goal(results)):
            seen[f"{goal.metric} {goal.verb} to {goal.threshold:g}"] += 1
    for what, count in seen.items():
        log.info(f"{plural(count, 'curve')} stopped where {what}. stop.rising sets the direction.")
    if capped:
        log.info(
            f"{plural(capped, 'curve')} reached the top of the ladder before clearly crossing."
        )
