"""Find failed and lost cells by their settings, and say what happened to them."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from hierfeat.cells.cell import config_columns
from hierfeat.cells.config.overrides import parse_overrides
from hierfeat.cells.options.arithmetic import evaluate_count
from hierfeat.errors import InputError
from hierfeat.sweeps.tracking.display import cause_summary
from hierfeat.sweeps.tracking.states import CellState

LOG_LINES = 20


def select(states: Sequence[CellState], filters: Sequence[str]) -> list[CellState]:
    wanted = parse_overrides(filters)
    rows = [(item, config_columns(item.cell.config)) for item in states if item.cause]
    for key in wanted:
        if rows and not any(key in row for _, row in rows):
            raise InputError(f"no failed or lost cell has a key {key}.\nTry d, n, seed or trainer.")
    return [item for item, row in rows if all(_matches(row, *pair) for pair in wanted.items())]


def _matches(row: dict[str, Any], key: str, values: list[Any]) -> bool:
    if key == "n":
        values = [evaluate_count(key, value, row["d"]) for value in values]
    return key in row and (row[key] in values or str(row[key]) in map(str, values))


def explain(group: Sequence[CellState]) -> str:
    """The cells of one cause, with the first one's traceback or the end of its job's log."""
    first, lines = group[0], [cause_summary(group)]
    if first.failure:
        lines += [f"\nFrom {first.cell}:", first.failure.traceback.rstrip() or first.cause]
    elif first.job and (path := first.job.launch.log_path(first.job.slurm_id)).is_file():
        with path.open(errors="replace") as log:
            if tail := "".join(deque(log, LOG_LINES)).rstrip():
                lines += [f"\nThe end of {path}:", tail]
    return "\n".join(lines)
