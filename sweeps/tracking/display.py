"""What a sweep prints: tables of cells, and failures grouped by cause."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from hierfeat.cells.cell import Cell, config_columns
from hierfeat.store.records import Store
from hierfeat.sweeps.tracking.journal import cause_pattern
from hierfeat.sweeps.tracking.states import STATES, CellState
from hierfeat.sweeps.tracking.survey import Job


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def command_for(name: str, store: Store) -> str:
    """A command that the user can paste."""
    here = Path.cwd()
    path = store.path.relative_to(here) if store.path.is_relative_to(here) else store.path
    return f"`hierfeat {name} {shlex.quote(str(path))}`"


def method_header(cells: Iterable[Cell]) -> str:
    return "function" if {cell.method_key for cell in cells} == {"function"} else "trainer"


def table(rows: Sequence[dict[str, Any]], first_header: str) -> str:
    """Text to the left in the first column, and to the right in the others."""
    lines = [
        [first_header, *list(rows[0])[1:]],
        *([str(value) for value in row.values()] for row in rows),
    ]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([line[0].ljust(first), *map(str.rjust, line[1:], widths)]) for line in lines
    )


def state_counts(states: Iterable[CellState]) -> list[dict[str, Any]]:
    """A row for each trainer and d."""
    counts: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for item in states:
        counts[item.cell.trainer, item.cell.d][item.state] += 1
    return [
        {"trainer": trainer, "d": d} | {state: count[state] for state in STATES}
        for (trainer, d), count in sorted(counts.items())
    ]


def state_table(states: Collection[CellState]) -> str:
    rows = state_counts(states)
    totals = {state: sum(row[state] for row in rows) for state in STATES}
    header = method_header(item.cell for item in states)
    return table([*rows, {"trainer": "total", "d": ""} | totals], header)


def job_names(jobs: Iterable[Job]) -> str:
    """Such as `41_[0-4,7], 46`, which squeue and scancel understand."""
    arrays: dict[str, list[int]] = {}
    for job in jobs:
        array, _, task = job.name.partition("_") if job.slurm_id else (job.name, "", "")
        arrays.setdefault(array, []).extend([int(task)] if task else [])
    return ", ".join(
        f"{name}_[{_ranges(tasks)}]" if tasks else name for name, tasks in arrays.items()
    )


def waiting_for(jobs: Iterable[Job]) -> str:
    reasons = sorted({job.waiting_for for job in jobs if job.waiting_for})
    return f" (waiting for: {', '.join(reasons)})" if reasons else ""


def _ranges(numbers: Sequence[int]) -> str:
    present = set(numbers)
    starts = sorted(n for n in present if n - 1 not in present)
    ends = sorted(n for n in present if n + 1 not in present)
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True))


def labels(cells: Sequence[Cell]) -> list[str]:
    """Each cell's trainer, d, n and seed, and any setting that tells it from another with those."""
    twins = defaultdict(list)
    for cell in cells:
        twins[str(cell)].append(cell)
    extra = {}
    for group in (group for group in twins.values() if len(group) > 1):
        rows = [config_columns(cell.config) for cell in group]
        keys = {key: None for row in rows for key in row if row[key] != rows[0].get(key)}
        for cell, row in zip(group, rows, strict=True):
            extra[id(cell)] = "".join(f" {key}={row[key]}" for key in keys if key in row)
    return [str(cell) + extra.get(id(cell), "") for cell in cells]


def by_cause(states: Iterable[CellState]) -> list[list[CellState]]:
    """The failed and the lost cells, in groups with one cause, failures first."""
    groups = defaultdict(list)
    for item in sorted(states, key=lambda s: (s.cell.trainer, s.cell.d, s.cell.n, s.cell.seed)):
        if item.state in ("failed", "lost"):
            groups[item.state, cause_pattern(item.cause)].append(item)
    return sorted(groups.values(), key=lambda group: (group[0].state, -len(group)))


def cause_summary(group: Sequence[CellState]) -> str:
    """Name every failed cell. Cells lost together may be thousands, and a few stand for them."""
    first = group[0]
    shown = group if first.state == "failed" else group[:10]
    lines = [f"{plural(len(group), 'cell')} {first.state}: {first.cause}"]
    lines += [f"  {label}" for label in labels([item.cell for item in shown])]
    if len(shown) < len(group):
        lines.append(f"  and {len(group) - len(shown):,} more")
    return "\n".join(lines)
