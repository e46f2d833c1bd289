"""`hierfeat cancel`: stop a store's measurements and jobs."""

import argparse

from hierfeat.measuring.bulletin import latest_of_each
from hierfeat.messages import log
from hierfeat.store.records import Store
from hierfeat.sweeps.tracking.display import job_names, plural
from hierfeat.sweeps.tracking.launch import launch_paths
from hierfeat.sweeps.tracking.survey import cancel, read_launches, survey


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="hierfeat cancel",
        description="Stop this store's measurements and jobs, and no others. "
        "Finished cells are kept.",
    )
    parser.add_argument("store", metavar="STORE")
    store = Store.existing(parser.parse_args(argv).store)
    launches = read_launches(launch_paths(store), log.warning)
    # A launch that waits for room is gone once it has been cancelled.
    measuring = {bulletin.launch.path for bulletin in latest_of_each(launches)}
    if not (jobs := cancel(launches)):
        log.info("Nothing is running.")
        return 0
    if left := [job for job in survey(launches, thorough=True) if job.alive]:
        log.info(f"These jobs were told to stop, and haven't yet: {job_names(left)}.")
        return 1
    if count := len(measuring & {job.launch.path for job in jobs}):
        log.info(f"Cancelled {plural(count, 'measurement')}.")
    log.info(f"Cancelled {plural(len(jobs), 'job')}: {job_names(jobs)}.")
    log.info(
        f"The {'measurement' if count else 'sweep'}'s command goes on from the finished cells."
    )
    return 0
