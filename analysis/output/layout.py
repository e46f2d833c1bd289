"""Figures that fit their page: panels, a legend, and text that is wrapped to the room it has."""

import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from hierfeat.analysis.output.marks import label_sparsely
from hierfeat.analysis.output.pages import COLUMN, Page, current_page, print_style
from hierfeat.analysis.output.wrapping import extent, rewrite, tex_error, wrap
from hierfeat.cells.options import one_of
from hierfeat.errors import InputError

FORMATS = ("pdf", "png", "svg")
PAGE_WIDTH, PANEL_WIDTH = 7.0, 5.2  # inches, for several panels and for one
_UNDATED = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
# The legend's entries that follow the series.
_KEYS = ("left out of the fit ", "some runs diverged ", "runs below the axis ", "threshold ")


class NotebookFigure(Figure):
    """A figure that is saved in the style it was drawn in, and shown without pyplot."""

    page: Page | None = None

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with print_style(self.page):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=120)
        return file.getvalue()


def _em() -> float:
    """The size of the type, in inches."""
    return float(matplotlib.rcParams["font.size"]) / 72


def is_narrow() -> bool:
    return (current_page().width or PAGE_WIDTH) < COLUMN


def new_figure(height: float, width: float = PAGE_WIDTH) -> Figure:
    """A figure of the page's width, or else of this one. Call it inside `print_style`."""
    figure = NotebookFigure(figsize=(current_page().width or width, height), layout="constrained")
    figure.page = current_page()
    FigureCanvasAgg(figure)  # it keeps one renderer for measuring text
    return figure


def panels(
    count: int, *, share_y: bool = True, columns: int | None = None, small: bool = False
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels, in as many columns as fit. `small` ones need less room."""
    width = current_page().width or (PANEL_WIDTH if count == 1 else PAGE_WIDTH)
    least = _em() * (9 if small else 13 if share_y else 16)
    columns = min(columns or (2 if count == 4 else min(count, 3)), max(1, int(width / least)))
    rows = math.ceil(count / columns)
    if count == 1:
        height = max(0.75 * width, 20 * _em())
    else:
        row = max(width / 3, 0.55 * width / columns, (10 if small else 13) * _em())
        height = rows * row + 4 * _em()
    figure = new_figure(height, width)
    axes: list[Axes] = []
    for index in range(count):
        shared = axes[0] if axes and share_y else None
        axes.append(figure.add_subplot(rows, columns, index + 1, sharey=shared))
    return figure, axes


def label_left_only(all_axes: Sequence[Axes]) -> None:
    """Of panels that share a y axis, only the first in each row need label it."""
    for axes in all_axes:
        if (place := axes.get_subplotspec()) and not place.is_first_col():
            axes.tick_params(which="both", labelleft=False)
            if axes.get_ylabel() == all_axes[0].get_ylabel():
                axes.set_ylabel("")


def _grow(figure: Figure, inches: float) -> None:
    figure.set_figheight(figure.get_figheight() + max(inches, 0))


def label_rows(axes: Axes, labels: Sequence[str], room: float) -> list[float]:
    """Make a row for each label, from the top, as tall as it needs. Return each row's y."""
    axes.set_yticks(range(len(labels)), [""] * len(labels), size="small")
    texts = axes.get_yticklabels()
    for text, label in zip(texts, labels, strict=True):
        wrap(text, label, room)
    heights = np.array([extent(text).height + 0.7 * _em() for text in texts])
    rows = heights.cumsum() - heights / 2
    axes.set_yticks(rows, [text.get_text() for text in texts])
    axes.set_ylim(heights.sum(), 0)
    assert isinstance(axes.figure, Figure)
    _grow(axes.figure, heights.sum())
    return list(rows)


def _fitted_legend(make: Callable[[int], Legend], room: float) -> float:
    """Make a legend with as many columns as fit in `room` inches. Return its height."""

    def made(columns: int) -> Legend:
        legend = make(columns)
        for text in legend.texts:
            wrap(text, text.get_text(), room - 5 * _em())
        return legend

    legend = made(1)
    widths = np.array([extent(text).width for text in legend.texts])
    widths += extent(legend).width - widths.max() + _em()  # the handle, and the gap after the text
    counts = {math.ceil(len(widths) / rows) for rows in range(1, len(widths))}
    if fitting := [x for x in counts if sum(map(max, np.array_split(widths, x))) <= room]:
        legend.remove()
        legend = made(max(fitting))
    return extent(legend).height


def add_legend(figure: Figure) -> None:
    """One legend for all the panels, below them, where it hides no data."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        for label, handle in zip(labels, handles, strict=True):
            entries.setdefault(label, handle)
    if entries:
        entries = dict(sorted(entries.items(), key=lambda x: f"{x[0]} ".startswith(_KEYS)))
        height = _fitted_legend(
            lambda columns: figure.legend(
                entries.values(), entries, loc="outside lower center", ncols=columns
            ),
            figure.get_figwidth(),
        )
        _grow(figure, height - 1.7 * _em())


def legend_below(axes: Axes, width: float) -> float:
    """A legend under the x label of a panel that is `width` inches wide. Return its height."""
    assert axes.figure
    below = offset_copy(axes.transAxes, axes.figure, y=-3.3 * _em())  # type: ignore[arg-type]
    place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    return _fitted_legend(lambda columns: axes.legend(ncols=columns, **place), width - 4 * _em())


class _Thinned(ticker.Formatter):
    """Wraps a formatter, and blanks its labels at the `hidden` positions."""

    def __init__(self, inner: ticker.Formatter, hidden: set[float]) -> None:
        self.inner, self.hidden = inner, hidden

    def __call__(self, x: float, pos: int | None = None) -> str:
        return "" if x in self.hidden else self.inner(x, pos)

    def set_locs(self, locs: list[float]) -> None:
        self.inner.set_locs(locs)

    def get_offset(self) -> str:
        return self.inner.get_offset()


def _tick_labels(axis: Axis, along: int) -> list[Text]:
    """Return the tick labels that are in view, the major ones first."""
    low, high = sorted(axis.get_view_interval())
    labels = [*axis.get_majorticklabels(), *axis.get_minorticklabels()]
    return [x for x in labels if x.get_text() and low <= x.get_position()[along] <= high]


def _fit_ticks(axis: Axis, along: int) -> None:
    """Give a log axis more than one label, and leave out those that would run into others."""
    if axis.get_scale() == "log" and len(_tick_labels(axis, along)) == 1:
        label_sparsely(axis)
    gap, hidden = _em() * (0.1 if along else 0.35), set()
    taken: list[tuple[float, float]] = []
    for label in _tick_labels(axis, along):
        start, end = extent(label).get_points()[:, along]
        if any(start < b + gap and a < end + gap for a, b in taken):
            hidden.add(label.get_position()[along])
        else:
            taken.append((start, end))
    if hidden:
        axis.set_major_formatter(_Thinned(axis.get_major_formatter(), hidden))
        axis.set_minor_formatter(_Thinned(axis.get_minor_formatter(), hidden))


def _lay_out(figure: Figure) -> None:
    if engine := figure.get_layout_engine():
        engine.execute(figure)


def fit_text(figure: Figure) -> Figure:
    """Wrap the titles and the axes' labels to their panels. Call it once, when all is drawn."""
    rows = max(grid.nrows if (grid := axes.get_gridspec()) else 1 for axes in figure.axes)
    parts = [(axes, axes.title, axes.xaxis.label, axes.yaxis.label) for axes in figure.axes]
    written: dict[Text, str] = {text: text.get_text() for _, *texts in parts for text in texts}
    for text in figure.texts:
        wrap(text, text.get_text(), 0.95 * figure.get_figwidth())
    for text, string in written.items():
        rewrite(text, string)
    lines = 0
    for _ in range(4):  # a wrapped label narrows its panel, whose title may then need wrapping
        most = max(a.get_text().count("\n") + b.get_text().count("\n") for _, a, b, _ in parts)
        _grow(figure, rows * 1.25 * _em() * (most - lines))
        lines, before = max(lines, most), [text.get_text() for text in written]
        _lay_out(figure)
        for axes, title, x, y in parts:
            box = extent(axes.patch)
            for text, room in ((title, box.width), (x, box.width), (y, box.height)):
                wrap(text, written[text], room + 0.3 * _em())
        if before == [text.get_text() for text in written]:
            break
    for axes in figure.axes:
        _fit_ticks(axes.xaxis, 0)
        _fit_ticks(axes.yaxis, 1)
    return figure


def save_figure(
    figure: Figure, folder: Path, name: str, formats: Sequence[str] = FORMATS[:2]
) -> list[Path]:
    """Write NAME.pdf and so on, the same bytes for the same figure."""
    paths = [folder / f"{name}.{one_of(*FORMATS).check('format', each)}" for each in formats]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            figure.savefig(path, metadata=_UNDATED.get(path.suffix))
    except OSError as error:
        raise InputError(
            f"figures can't be written to {folder}: {error.strerror}.\nGive a writable folder."
        ) from error
    except RuntimeError as error:
        if not any(text.get_usetex() for text in figure.findobj(Text)):
            raise
        raise tex_error(error) from None
    return paths
