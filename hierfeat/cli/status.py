"""`hierfeat status`: count a store's cells by state, and show its measurements."""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from hierfeat.measuring.bulletin import latest_of_each
from hierfeat.messages import log
from hierfeat.store.mixing import sources_of, tell_changes
from hierfeat.store.records import OnDamage, Store
from hierfeat.store.summaries import remembered
from hierfeat.store.version_index import code_versions
from hierfeat.sweeps.tracking import display
from hierfeat.sweeps.tracking.states import store_jobs, store_states
from hierfeat.sweeps.tracking.survey import Job


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="hierfeat status", description="Count a store's cells by trainer, d and state."
    )
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("--json", action="store_true", help="print the rows as a JSON list")
    options = parser.parse_args(argv)
    store = Store.existing(options.store)
    jobs = store_jobs(store, log.warning)

    def summarise(on_damage: OnDamage) -> list[Any]:
        states, _ = store_states(store, on_damage, jobs)
        troubled = any(item.cause for item in states)
        has_code = any(any(code_versions(item.cell.config)) for item in states)
        sources = sources_of(store.records(lambda _: None) if has_code else [])
        return [display.state_counts(states), display.state_table(states), troubled, sources]

    folders = "records", "failures", "launches"
    if any(job.alive for job in jobs):  # their states change without any file changing
        counts, table, troubled, sources = summarise(log.warning)
    else:
        summary = remembered(store, "status", folders, summarise, log.warning)
        counts, table, troubled, sources = summary
    tell_changes([store], sources, log.warning)
    measurements = _measurements(jobs)
    if options.json:
        print(json.dumps(counts, indent=1))
        for text in measurements:
            log.info(text)
        return 0
    print(table, flush=True)
    for state in ("running", "pending"):
        if found := [job for job in jobs if job.state == state]:
            names = display.job_names(found) + display.waiting_for(found)
            print(f"{state.capitalize()} jobs: {names}", flush=True)
    for text in measurements:
        print(text, flush=True)
    if troubled:
        log.info(f"{display.command_for('logs', store)} says why cells failed or were lost.")
    return 0


def _measurements(jobs: Sequence[Job]) -> list[str]:
    """Describe those that run, and those that have ended and whose answer nobody has seen."""
    texts, active = [], {job.launch.path for job in jobs if job.active}
    for bulletin in latest_of_each(list({job.launch.path: job.launch for job in jobs}.values())):
        ended, halted, lines = (
            bulletin.ended,
            bulletin.launch.halted(),
            bulletin.progress.get("lines"),
        )
        if bulletin.launch.path in active and not ended:
            state, lines = "Measuring", lines or ["starting"]
        elif bulletin.was_shown or not (ended or bulletin.heading["detached"]):
            continue
        else:
            state = "Measurement ended" if ended or halted else "Measurement killed"
            own = (job for job in jobs if job.launch.path == bulletin.launch.path)
            reasons = {halted or job.journal.reason or "" for job in own} - {""}
            lines = [ended["line"]] if ended else [*(lines or ()), *sorted(reasons)]
            lines = "\n".join(lines).splitlines()
        if bulletin.log_path.exists():
            lines.append(f"Log: {bulletin.log_path}")
        texts.append("\n  ".join([f"{state}: {bulletin.heading['command']}", *lines]))
    return texts
