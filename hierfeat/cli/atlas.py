"""`hierfeat figures atlas` and `descent`: measure every entry, several at a time."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from hierfeat.analysis.paper import atlas
from hierfeat.errors import InputError
from hierfeat.measuring.definition import Measurement, read_measurement, read_question
from hierfeat.measuring.following import CANCELLED, INTERRUPTED, detach, run_measurement
from hierfeat.measuring.telling import without_repeats
from hierfeat.messages import log
from hierfeat.sweeps.planning.request import is_launch_key


@without_repeats()
def run_atlas(figure: str, overrides: list[str], options: argparse.Namespace) -> pd.DataFrame | int:
    """Return the results of that figure's entries, or else the exit status."""
    command = f"hierfeat figures {figure}"
    for key in (word.partition("=")[0] for word in overrides):
        if not is_launch_key(key):
            raise InputError(
                f"`{command}` sets {key} itself.\nGive only store, device and cluster."
            )
    entries = [x for x in atlas.entries(options.threshold) if x.figure == figure]
    parts = defaultdict(list)
    for entry in entries:
        parts[entry.part, entry.metric, entry.threshold].append(entry)
    folders = [*options.config_dir, str(atlas.TASKS)]
    planned = [(part, _together(part, overrides, folders)) for part in parts.values()]
    if options.dry_run:
        for part, measurement in planned:
            print(f"At most {measurement.budget:.0f} s: {', '.join(x.name for x in part)}")
        return 0
    if options.detach:
        after = ""  # on one machine, each waits for the last
        for _, measurement in planned:
            launch = detach(measurement, command, after=after)
            after = launch.name if launch and launch.settings.kind == "local" else after
        return 0
    status, tables = 0, {}
    for part, measurement in planned:
        for found in run_measurement(measurement, command):
            if found.ending in (INTERRUPTED, CANCELLED):
                return 130 if found.ending == INTERRUPTED else 1
            entry, tuned = part[found.position], found.tuned.get(atlas.RATE)
            log.info(f"{entry.name}: {found.ending.message}")
            for doubt in found.doubts:
                log.warning(f"{entry.name}: {doubt}")
            status = max(status, found.ending.reason == "failed")
            tables[entry.name] = atlas.rows_of(entry, found.curves, tuned.values if tuned else {})
    return status or pd.concat([tables[entry.name] for entry in entries])


def _together(
    entries: Sequence[atlas.Entry], overrides: list[str], config_dirs: Sequence[str]
) -> Measurement:
    """One launch serves all these entries, and shares their budgets."""
    groups = []
    for entry in entries:
        precision = entry.precision or atlas.PRECISION
        question = read_question(entry.metric, entry.threshold, None, None, precision)
        alone = read_measurement(entry.settings, overrides, question, config_dirs=config_dirs)
        groups.append(replace(alone.groups[0], labels={"method": entry.name}))
    return replace(alone, groups=groups, budget=sum(entry.seconds for entry in entries))
