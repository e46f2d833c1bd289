"""`hierfeat figures atlas`: measure every entry, several at a time."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from hierfeat.analysis.paper import atlas
from hierfeat.errors import InputError
from hierfeat.measuring.definition import Measurement, read_measurement, read_question
from hierfeat.measuring.heartbeat import detach
from hierfeat.measuring.loop import CANCELLED, INTERRUPTED, run_measurement
from hierfeat.measuring.telling import without_repeats
from hierfeat.messages import log
from hierfeat.sweeps.planning.request import is_launch_key


@without_repeats()
def run_atlas(
    overrides: list[str], options: argparse.Namespace, argv: list[str]
) -> pd.DataFrame | int:
    """Return the atlas's results, or else the exit status. `argv` is for `--detach` to run."""
    for key in (word.partition("=")[0] for word in overrides):
        if not is_launch_key(key):
            raise InputError(f"the atlas sets {key} itself.\nGive only store, device and cluster.")
    entries, parts = atlas.entries(options.threshold), defaultdict(list)
    for entry in entries:
        parts[entry.part, entry.metric, entry.threshold].append(entry)
    planned = [(part, _together(part, overrides, options.config_dir)) for part in parts.values()]
    if options.dry_run:
        for part, measurement in planned:
            print(f"At most {measurement.budget:.0f} s: {', '.join(x.name for x in part)}")
        return 0
    if options.detach:
        detach(planned[0][1].sweep.store, argv, "figures")
        return 0
    status, tables = 0, {}
    for part, measurement in planned:
        for found in run_measurement(measurement, "hierfeat figures atlas"):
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
    """Each round starts its workers anew, so one round serves all these entries."""
    groups = []
    for entry in entries:
        question = read_question(entry.metric, entry.threshold, None, None, atlas.PRECISION)
        alone = read_measurement(entry.settings, overrides, question, config_dirs=config_dirs)
        groups.append(replace(alone.groups[0], labels={"method": entry.name}))
    return replace(alone, groups=groups, budget=sum(entry.seconds for entry in entries))
