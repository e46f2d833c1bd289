"""Draw the training histories that `keep=history` has stored."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from hierfeat.analysis.output.labels import group_label
from hierfeat.analysis.output.layout import add_legend, fit_text, panels
from hierfeat.analysis.output.marks import label_plainly
from hierfeat.analysis.output.pages import current_page
from hierfeat.analysis.output.style import metric_label, nth_look, shown
from hierfeat.analysis.output.wrapping import literal
from hierfeat.analysis.tables.columns import find_column
from hierfeat.analysis.tables.curves import group_name
from hierfeat.analysis.tables.selecting import select_entries
from hierfeat.cells.cell import REVISION, Cell, config_columns
from hierfeat.errors import InputError
from hierfeat.messages import note
from hierfeat.store.kept import load_arrays
from hierfeat.store.labels import as_label, as_list, label_order
from hierfeat.store.measurements import TUNED
from hierfeat.store.mixing import Unmixed
from hierfeat.store.records import Store
from hierfeat.store.table import ROLE

NO_HISTORIES = "there are no histories to draw.\nGive a store whose sweep had keep=history."
MOST_PANELS = 12
MOST_IN_A_LEGEND = 8  # more positive numbers than this get a colour bar


@dataclass(frozen=True)
class History:
    method: dict[str, str]  # such as {"trainer": "end_to_end"}
    settings: dict[str, Any]
    path: Path


def read_histories(
    stores: Sequence[Store], where: Mapping[str, Any] | None = None
) -> list[History]:
    stores = [store for store in stores if (store.path / "history").is_dir()]
    # These say what `measure` chose, which is no setting of a record.
    where = {x: v for x, v in (where or {}).items() if x != ROLE and TUNED not in as_list(v)}
    found = []
    for record in select_entries(Unmixed(stores, note).all(), where):
        paths = (store.kept_path(record.id, "history") for store in stores)
        if path := next(filter(Path.exists, paths), None):
            cell = Cell(record.config)
            columns = config_columns(record.config).items()
            settings = {x: as_label(value) for x, value in columns if x != REVISION}
            found.append(History({cell.method_key: cell.trainer}, settings, path))
    return found


def _split(runs: Iterable[History], keys: Sequence[str]) -> list[list[History]]:
    parts = defaultdict(list)
    for run in runs:
        parts[tuple(label_order(run.settings.get(key)) for key in keys)].append(run)
    return [parts[key] for key in sorted(parts)]


def _varying(runs: Sequence[History], within: Sequence[str]) -> list[str]:
    """The settings that differ among runs that agree in these."""
    found = (
        key
        for part in _split(runs, within)
        for run in part
        for key in (*part[0].settings, *run.settings)
        if run.settings.get(key) != part[0].settings.get(key)
    )
    return list(dict.fromkeys(found))


def history_names(runs: Sequence[History]) -> list[str]:
    """What a label can rename in their figure."""
    keys = _varying(runs, ())
    names = [group_name(run.method) for run in runs] + keys
    names += [group_name({key: run.settings.get(key)}) for run in runs for key in keys]
    for part in _split(runs, ["trainer", "function"]):
        names += load_arrays(part[0].path) or {}
    return list(dict.fromkeys(names))


def _choose(runs: Sequence[History], key: str | None) -> tuple[str, list[list[History]]]:
    """Return the key to colour by, and the runs of each panel, which differ only in that key."""
    if key:
        names = list(dict.fromkeys(name for run in runs for name in run.settings))
        key = find_column(names, key, "--colour-by")
    methods = ["trainer", "function"]
    places = [name for name in (*methods, "d") if name != key]
    if key != "seed":
        runs = [run for part in _split(runs, places) for run in _split(part, ["seed"])[0]]
    key = key or next(iter(_varying(runs, [*places, "n"])), "n")
    others = [x for x in _varying(runs, [*methods, "d"]) if x not in (key, "n", "seed")]
    parts = _split(runs, [*places, *others])
    if key == "n":
        return key, parts
    for part in parts:  # the n with the most runs, and of those the largest
        counts = Counter(run.settings["n"] for run in part)
        n = max(counts, key=lambda n: (counts[n], n))
        part[:] = [run for run in part if run.settings["n"] == n]
    return key, parts


def _lines(runs: Sequence[History], key: str) -> dict[str, list[tuple[Any, Any, Any]]]:
    """For each quantity, each run's value of the key, its steps and its values."""
    lines = defaultdict(list)
    for run, *_ in _split(runs, [key]):
        history = load_arrays(run.path) or {}
        steps = history.pop("step", np.empty(0))
        for name, values in history.items():
            if values.ndim == 1 and len(values):
                x = steps if steps.shape == values.shape else np.arange(1, len(values) + 1)
                lines[name].append((run.settings.get(key), x, values.real.astype(float)))
    return lines


def _title(runs: Sequence[History], key: str, parts: Sequence[Sequence[History]]) -> str:
    first = runs[0]
    alike = [part[0] for part in parts if part[0].method == first.method]
    keys = dict.fromkeys(["d", "n", *_varying(alike, ["d"])])
    named = first.method | {x: first.settings.get(x) for x in keys}
    return literal(group_label({x: v for x, v in named.items() if x != key}, current_page().labels))


def _scale(axes: Axes, curves: Sequence[Any]) -> None:
    """A log axis where it can be one. A run that blows up leaves by the top."""
    finite = [x for values in curves if (x := values[np.isfinite(values)]).size]
    if finite and all(x.min() > 0 for x in finite):
        low, start = min(x.min() for x in finite), max(x[0] for x in finite)
        if max(x.max() for x in finite) > 1e3 * start > low:
            axes.set_ylim(low / 2, 100 * start)
        axes.set_yscale("log")
        label_plainly(axes.yaxis)


def history_figure(runs: Sequence[History], colour_by: str | None = None) -> Figure | None:
    """A panel for each method, d and quantity. Call it inside `print_style`."""
    if not runs:
        if colour_by:
            raise InputError(NO_HISTORIES)
        return None
    key, parts = _choose(runs, colour_by)
    every = [(part, *named) for part in parts for named in _lines(part, key).items()]
    if not (drawn := every[:MOST_PANELS]):
        return None
    values = sorted({value for *_, lines in drawn for value, _, _ in lines}, key=label_order)
    numbers = all(type(value) in (int, float) for value in values)
    figure, all_axes = panels(len(drawn), share_y=False)
    colours: list[Any]
    if bar := numbers and values[0] > 0 and len(values) > MOST_IN_A_LEGEND:
        scale = ScalarMappable(LogNorm(values[0] / 1.1, values[-1] * 1.1), "viridis")
        colours = list(scale.to_rgba(np.array(values)))
        figure.colorbar(
            scale, ax=all_axes, aspect=40, label=shown(key, "" if key != "n" else "samples n")
        )
    elif numbers:
        colours = list(colormaps["viridis"](np.linspace(0, 0.9, len(values))))
    else:
        colours = [nth_look(index)[0] for index in range(len(values))]
    for value, colour in () if bar else zip(values, colours, strict=True):
        label = literal(group_label({key: value}, current_page().labels))
        all_axes[0].plot([], [], color=colour, label=label)
    for axes, (part, name, lines) in zip(all_axes, drawn, strict=True):
        for value, x, y in lines:
            axes.plot(
                x, y, color=colours[values.index(value)], lw=1, marker="." if len(x) == 1 else ""
            )
        axes.set(title=_title(part, key, parts), xlabel="step", ylabel=metric_label(name))
        _scale(axes, [y for _, _, y in lines])
    if len(drawn) < len(every):
        figure.suptitle(f"{len(drawn)} of {len(every)} panels")
    add_legend(figure)
    return fit_text(figure)
