"""`hierfeat cancel`: stop a store's jobs."""

import argparse

from hierfeat.store import Store
from hierfeat.sweeps.display import job_names, plural, say, warn
from hierfeat.sweeps.jobs import cancel, read_launches, survey
from hierfeat.sweeps.launch import launch_paths


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="hierfeat cancel",
        description="Stop this store's jobs, and no others. Finished cells are kept.",
    )
    parser.add_argument("store", metavar="STORE")
    launches = read_launches(launch_paths(Store.existing(parser.parse_args(argv).store)), warn)
    jobs = cancel(launches)
    if not jobs:
        say("Nothing is running.")
    elif left := [job for job in survey(launches) if job.alive]:
        say(f"These jobs were told to stop, and haven't yet: {job_names(left)}.")
        return 1
    else:
        say(f"Cancelled {plural(len(jobs), 'job')}: {job_names(jobs)}.")
        say("The sweep's command goes on from the finished cells.")
    return 0
