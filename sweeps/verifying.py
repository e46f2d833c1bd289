"""Check that stored cells give the same results when they are run again."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from hierfeat.cells.cell import Cell, config_columns
from hierfeat.cells.code.restoring import is_in_a_former_format
from hierfeat.store.measurements import is_pilot
from hierfeat.store.origins import Origin, origin_key, saved_origin, with_files
from hierfeat.store.records import ALIASES, FIRST_ERROR, STACKED, Failure, OnDamage, Record, Store
from hierfeat.store.version_index import code_versions, with_keys
from hierfeat.sweeps.execution.again import run_again
from hierfeat.sweeps.tracking.launch import launch_paths
from hierfeat.sweeps.tracking.survey import read_launches, reporting_damage

# Relative and absolute. A built-in cell in float32 rounds the most.
ROUNDING, FLOAT32_ROUNDING = (1e-4, 1e-12), (1e-3, 1e-7)
# Changes to the first weights, in units of their last place: what rounding may add up to.
NUDGES = (4, 16, 32, 64, 128, 256)
SPREAD = 10  # times as far as they move a result, which is as far as rounding is blamed
_COSTS = ("returned.seconds", "returned.memory_mb")


@dataclass(frozen=True)
class Verdict:
    record: Record
    differences: list[str]
    same_code: bool  # False where the store has no copy of the user's code, so today's was run
    obstacle: str = ""  # why the cell couldn't be run again
    amplified: bool = False  # the differences are those of a stack's rounding


def sample(records: Sequence[Record], count: int) -> list[Record]:
    """Take from each method in turn. IDs are hashes, so their order is as good as random."""
    methods: dict[str, list[Record]] = {}
    for record in sorted(records, key=lambda record: record.id):
        methods.setdefault(Cell(record.config).method, []).append(record)
    return list(filter(None, chain(*zip_longest(*methods.values()))))[:count]


def verify(store: Store, record: Record, on_damage: OnDamage) -> Verdict:
    cell = _cell_of(store, store.as_written(record.id) or record)
    origin = Origin({}, os.getcwd(), [], str(store.path))
    if (users := any(code_versions(cell.config))) or with_files(cell.config):
        found = chain([saved_origin(store, origin_key(cell))], _launched(store, record, on_damage))
        origin = next(filter(None, found), origin).relocated(store)
    saved = {k: x for k, x in origin.modules.items() if _has_copy(store, *x)}
    copies = (store.module_path(sha) for path, sha in saved.values() if path.endswith(".py"))
    if any(is_in_a_former_format(copy.read_bytes()) for copy in copies):
        obstacle = "an earlier release pickled its function, and only that release can load it"
        return Verdict(record, [], True, obstacle)

    def run(nudge: int) -> Record | Failure:
        return run_again(replace(cell, modules=saved, nudge=nudge), record, store, origin)

    differing = differences(record, outcome := run(0))
    exact = not users or (bool(saved) and saved == origin.modules)
    amplified = bool(differing) and is_rounding(record, outcome, run)
    return Verdict(record, differing, exact, amplified=amplified)


def is_rounding(
    record: Record, alone: Record | Failure, run: Callable[[int], Record | Failure]
) -> bool:
    """Whether a stack's record is no further from the lone run than a nudge takes that.

    Only lone runs are the measure, so that a fault in stacks can't excuse itself.
    """
    if not record.provenance.get(STACKED) or isinstance(alone, Failure):
        return False
    old, new = _results(record), _results(alone)
    gaps = {x: abs(old[x] - new.get(x, math.inf)) for x in old if not _agrees(record, old, new, x)}
    for nudge in NUDGES:
        if isinstance(nudged := run(nudge), Failure):
            return False
        moves = {name: abs(x - new[name]) for name, x in _results(nudged).items() if name in new}
        if record.diverged != alone.diverged:
            gaps = {} if nudged.diverged == record.diverged else gaps
        else:
            gaps = {x: gap for x, gap in gaps.items() if gap > SPREAD * _reach(x, moves)}
        if not gaps:
            return not differences(alone, run(0))  # or a generator without a seed has moved it
    return False


def _results(record: Record) -> dict[str, float]:
    first = record.provenance.get(FIRST_ERROR)
    return record.metrics | ({} if first is None else {FIRST_ERROR: first})


def _reach(name: str, moves: dict[str, float]) -> float:
    """An error rate moves in whole rows, so by luck not at all. The squared error stands in."""
    return max(moves.get(name, 0.0), moves.get("test_mse", 0.0) if name == "error_rate" else 0.0)


def _agrees(record: Record, old: dict[str, float], new: dict[str, float], name: str) -> bool:
    relative, absolute = FLOAT32_ROUNDING if record.config.get("dtype") == "float32" else ROUNDING
    if name not in new:
        return False
    return name in _COSTS or math.isclose(old[name], new[name], rel_tol=relative, abs_tol=absolute)


def _has_copy(store: Store, path: str, digest: str) -> bool:
    return not path.endswith(".py") or store.module_path(digest).exists()


def _cell_of(store: Store, record: Record) -> Cell:
    """Where `--same-code` has claimed the record for later code, it is a cell of that code."""
    config, aliases = record.config, dict(record.provenance.get(ALIASES, {}))
    unaliased = [] if aliases else list(code_versions(record.config))
    for group, (name, code) in unaliased:
        last = next((x for x in store.version_index.of(name) if x.same_as == code), None)
        if last and last.claimed:
            config, aliases[name] = with_keys(config, group, last.added), last.code
    columns = config_columns(config)
    formulas = [key for key in record.tuned if isinstance(columns.get(key), str)]
    values = {x: record.tuned[x] for x in (*formulas, "validation_samples") if x in record.tuned}
    pilot = is_pilot(config["seed"], record.pilot)
    return Cell(config, values=values, aliases=aliases, pilot=pilot)


def _launched(store: Store, record: Record, on_damage: OnDamage) -> Iterator[Origin]:
    """Early releases said where a cell's code was only in its launch."""
    for launch in reversed(read_launches(launch_paths(store), on_damage)):
        settings, cells = launch.settings, []
        with reporting_damage(launch.path, on_damage):
            jobs = (job for job in range(settings.jobs) if record.id in launch.assigned(job))
            cells = [cell for job in jobs for curve in launch.curves(job) for cell in curve.cells]
        for cell in (cell for cell in cells if cell.id == record.id):
            yield Origin(cell.modules, settings.directory, settings.config_dirs, settings.store)


def differences(record: Record, again: Record | Failure) -> list[str]:
    if isinstance(again, Failure):
        return [f"it now fails: {again.cause}"]
    if record.diverged != again.diverged:
        return ["it now diverges" if again.diverged else "it no longer diverges"]
    old, new = record.metrics, again.metrics
    return [
        f"{name} was {value:.6g}, and is now {f'{new[name]:.6g}' if name in new else 'missing'}"
        for name, value in old.items()
        if not _agrees(record, old, new, name)
    ]
