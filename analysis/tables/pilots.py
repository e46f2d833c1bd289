"""What `measure` chose for a group at each d, and the pilot runs that it chose by."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from hierfeat.analysis.tables import runs
from hierfeat.analysis.tables.curves import Curves, worst_if_diverged
from hierfeat.analysis.tables.uses import Uses, read_rows
from hierfeat.cells.cell import REVISION
from hierfeat.store.limits import LENGTH
from hierfeat.store.measurements import TUNED
from hierfeat.store.roles import roles_in
from hierfeat.store.table import Floats, RunTable


def with_tuning(curves: Curves, table: RunTable, rows: pd.Index, uses: Uses) -> Curves:
    """`table` still has the tuned keys' values and the pilots, and `rows` are the group's own."""
    merged = {key for key, value in curves.settings.items() if value == TUNED}
    roles = roles_in(table) if merged else {}
    if not (keys := [*dict.fromkeys(x for role in roles for x in role.keys if x in merged)]):
        return curves
    own = replace(table, frame=table.frame.loc[rows])
    d = _exact(own.numbers(uses.d))
    chosen = {key: dict(sorted(zip(d, _exact(own.numbers(key)), strict=True))) for key in keys}
    curves = replace(curves, chosen=chosen)
    is_pilot = np.any([marked & (role.kind == "pilot") for role, marked in roles.items()], axis=0)
    pilots = table.take(is_pilot & table.finished)
    shared = {name: [value] for name, value in curves.settings.items() if name not in keys}
    return replace(curves, pilots=[*_candidates(curves, pilots.take(pilots.among(shared)), uses)])


def _exact(numbers: Floats) -> list[float]:
    return [int(x) if float(x).is_integer() else float(x) for x in numbers]


def _candidates(curves: Curves, pilots: RunTable, uses: Uses) -> Iterator[Curves]:
    if not (len(pilots) and (keys := [key for key in curves.chosen if key != LENGTH])):
        return
    rows = read_rows(pilots, uses, lambda _: None)
    kept = rows["value"].notna().to_numpy()
    if REVISION in pilots.settings:
        kept = kept & ~runs.outdated(pilots, rows["n"])
    if LENGTH in curves.chosen:  # a key is tuned again at each length
        kept = kept & (pilots.numbers(LENGTH) == rows["d"].map(curves.chosen[LENGTH]).to_numpy())
    values = [pd.Series(pilots.numbers(key)[kept], rows.index[kept]) for key in keys]
    for candidate, part in rows[kept].groupby(values):
        part = part.drop_duplicates(["d", "seed", "n"]).sort_values(["d", "seed", "n"])
        d, seed, n, value = (part[name].to_numpy() for name in ("d", "seed", "n", "value"))
        yield Curves(
            dict(zip(keys, np.array(candidate, float).ravel().tolist(), strict=True)),
            *(curves.metric, curves.rising, d, seed, n, worst_if_diverged(value, curves.rising)),
            axis=curves.axis,
            fixed_d=curves.fixed_d,
            binary=curves.binary,
        )
