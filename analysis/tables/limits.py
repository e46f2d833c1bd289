"""Which of a table's runs ended at their limit on steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfeat.store.labels import as_text
from hierfeat.store.limits import AUTO_LIMIT, MAX_STEPS, STEPS, met_limit, step_limit
from hierfeat.store.table import RunTable

COLUMNS = (MAX_STEPS, AUTO_LIMIT, STEPS)


@dataclass(frozen=True)
class Limit:
    setting: str  # the value of `trainer.max_steps`: a number, a formula or `auto`
    steps: int


def limits_met(table: RunTable) -> NDArray[Any]:
    """For each row, the `Limit` that its run met, or None."""
    met = np.full(len(table), None)
    if MAX_STEPS in table.frame and STEPS in table.frame:
        names = [name for name in COLUMNS if name in table.frame]
        for row, values in enumerate(zip(*(table.frame[x].tolist() for x in names), strict=True)):
            if met_limit(run := dict(zip(names, values, strict=True))):
                met[row] = Limit(as_text(run[MAX_STEPS]), step_limit(run) or 0)
    return met
