"""Check that stored cells give the same results when they are run again."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from hierfeat.cells.cell import Cell, config_columns
from hierfeat.cells.code.restoring import is_in_a_former_format
from hierfeat.store.measurements import is_pilot
from hierfeat.store.origins import Origin, origin_key, saved_origin, with_files
from hierfeat.store.records import ALIASES, Failure, OnDamage, Record, Store
from hierfeat.store.version_index import code_versions, with_keys
from hierfeat.sweeps.execution.again import run_again
from hierfeat.sweeps.tracking.launch import launch_paths
from hierfeat.sweeps.tracking.survey import read_launches, reporting_damage

# Relative and absolute. A built-in cell in float32 rounds the most.
ROUNDING, FLOAT32_ROUNDING = (1e-4, 1e-12), (1e-3, 1e-7)
_COSTS = ("returned.seconds", "returned.memory_mb")


@dataclass(frozen=True)
class Verdict:
    record: Record
    differences: list[str]
    same_code: bool  # False where the store has no copy of the user's code, so today's was run
    obstacle: str = ""  # why the cell couldn't be run again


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
    outcome = run_again(replace(cell, modules=saved), record, store, origin)
    exact = not users or (bool(saved) and saved == origin.modules)
    return Verdict(record, differences(record, outcome), exact)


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
    relative, absolute = FLOAT32_ROUNDING if record.config.get("dtype") == "float32" else ROUNDING
    found = []
    for name, old in record.metrics.items():
        if (new := again.metrics.get(name)) is None:
            found.append(f"{name} was {old:.6g}, and is now missing")
        elif name not in _COSTS and not math.isclose(old, new, rel_tol=relative, abs_tol=absolute):
            found.append(f"{name} was {old:.6g}, and is now {new:.6g}")
    return found
