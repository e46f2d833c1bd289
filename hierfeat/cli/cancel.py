"""`hierfeat cancel`: stop a store's measurements and jobs."""

import argparse
import contextlib
import time
from pathlib import Path

from hierfeat.errors import StoreError
from hierfeat.measuring.heartbeat import Entry, entries
from hierfeat.messages import log
from hierfeat.store.records import Store
from hierfeat.sweeps.tracking.display import job_names, plural
from hierfeat.sweeps.tracking.launch import Launch, launch_paths
from hierfeat.sweeps.tracking.survey import Job, cancel, read_launches, survey

MEASUREMENT_SECONDS = 20  # that a measurement gets to print its answer so far


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="hierfeat cancel",
        description="Stop this store's measurements and jobs, and no others. "
        "Finished cells are kept.",
    )
    parser.add_argument("store", metavar="STORE")
    store = Store.existing(parser.parse_args(argv).store)
    measurements = [entry for entry in entries(store, log.warning) if entry.alive]
    for entry in measurements:  # first, so that none answers its jobs' end with a new round
        with contextlib.suppress(StoreError):  # on a full disk, its jobs can still be stopped
            entry.cancel()
    launches, jobs, going_on = _stop(store, measurements)
    if not jobs and not measurements:
        log.info("Nothing is running.")
        return 0
    left = [job for job in survey(launches, thorough=True) if job.alive] if jobs else []
    if going_on:
        log.info(f"These measurements were told to stop, and haven't yet: {_names(going_on)}.")
    elif measurements:
        log.info(f"Cancelled {plural(len(measurements), 'measurement')}: {_names(measurements)}.")
    if left:
        log.info(f"These jobs were told to stop, and haven't yet: {job_names(left)}.")
    elif jobs:
        log.info(f"Cancelled {plural(len(jobs), 'job')}: {job_names(jobs)}.")
    if left or going_on:
        return 1
    whose = "measurement" if measurements else "sweep"
    log.info(f"The {whose}'s command goes on from the finished cells.")
    return 0


def _stop(store: Store, measurements: list[Entry]) -> tuple[list[Launch], list[Job], list[Entry]]:
    """Cancel the jobs, and any that the measurements start before they see that they must stop.

    Return the launches, the jobs that were cancelled, and the measurements that still run.
    """
    seen: set[Path] = set()
    launches: list[Launch] = []
    jobs: list[Job] = []
    told, deadline = {entry.path for entry in measurements}, None
    while True:
        alive = [x for x in entries(store, lambda _: None) if x.path in told and x.alive]
        if paths := [path for path in launch_paths(store) if path not in seen]:
            seen.update(paths)
            launches += (new := read_launches(paths, log.warning))
            jobs += cancel(new)
        deadline = deadline or time.monotonic() + MEASUREMENT_SECONDS
        if not alive or time.monotonic() > deadline:
            return launches, jobs, alive
        time.sleep(0.1)


def _names(measurements: list[Entry]) -> str:
    return ", ".join(entry.name for entry in measurements)
