"""Choose a method's settings at each d on some seeds, so that other seeds can measure it."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from hierfeat.goals.goal import suggested_direction
from hierfeat.records.cell import config_columns
from hierfeat.records.store import Record

Settings = dict[str, Any]


def best_settings(
    records: Sequence[Record], keys: Sequence[str], metric: str
) -> dict[int, Settings]:
    """Return, for each d, the values of `keys` whose curves have the best area against log n.

    The metric must lie between 0 and 1, or be an error that is 1 for no learning. Choosing the
    least n* instead would favour rates so high that they cross the threshold by chance.
    """
    rows = [config_columns(record.config) | record.metrics for record in records]
    table = pd.DataFrame(rows, columns=["d", *keys, metric])
    value = table[metric].clip(0, 1)
    # A cell that diverged has no value, and so adds nothing.
    table["gain"] = value if suggested_direction(metric) else 1 - value
    areas = table.groupby(["d", *keys], as_index=False)["gain"].sum()
    best = areas.loc[areas.groupby("d")["gain"].idxmax()].to_dict("records")
    return {row["d"]: {key: row[key] for key in keys} for row in best}


def pilot_sweep(
    settings: Mapping[str, Any], grid: Mapping[str, list[Any]], metric: str
) -> Settings:
    """The sweep that tries the whole grid, and stops where its best candidate has crossed."""
    return {**settings, **grid, "tune.over": list(grid), "tune.by": metric}


def final_sweep(settings: Mapping[str, Any], chosen: Mapping[int, Settings]) -> Settings:
    shared = {key: value for key, value in settings.items() if key != "d"}
    return shared | {"blocks": [{"d": d, **values} for d, values in sorted(chosen.items())]}
