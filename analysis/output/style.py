"""How figures look: one colour and name for each trainer everywhere, and files fit to print."""

import io
import math
import textwrap
import zlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierfeat.analysis.tables.curves import Curves, group_name
from hierfeat.errors import InputError
from hierfeat.options import Look, catalogue, one_of

# Paul Tol's bright colours, for groups that have none of their own.
OTHER_COLOURS = ("#4477AA", "#EE6677", "#228833", "#CCBB44", "#66CCEE", "#AA3377", "#777777")
FORMATS = ("pdf", "png", "svg")
_UNDATED = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
MARKERS = "os^DvPX<>ph*"
_SETTINGS = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#E8E8E8",
    "xtick.minor.pad": 5,  # level with the major ticks' labels
    "ytick.minor.pad": 5,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "hierfeat",
    "savefig.dpi": 200,
}


@dataclass(frozen=True)
class Style:
    label: str  # safe to hand to matplotlib
    colour: str
    marker: str
    linestyle: str


class NotebookFigure(Figure):
    """A notebook shows it without pyplot, whose global state stays untouched."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=120)
        return file.getvalue()


def print_style() -> AbstractContextManager[Any]:
    """The context to draw and save in. It sets aside the user's matplotlibrc, and so TeX."""
    return matplotlib.style.context(["default", _SETTINGS])


def literal(text: str) -> str:
    """Keep a user's text from being read as mathematics, or hidden for a leading underscore."""
    text = "".join(x if x.isprintable() else " " for x in text)
    text = textwrap.fill(text, 48, break_on_hyphens=False).replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def wrapped(label: str, width: int) -> str:
    """Break a label that is already safe at its spaces, which keeps its escapes whole."""
    return textwrap.fill(label, width, break_long_words=False, break_on_hyphens=False)


def set_title(axes: Axes, *lines: str) -> None:
    """Title a panel with labels that are already safe, each wrapped to the panel's width."""
    grid = axes.get_gridspec()
    columns = grid.ncols if grid else 1
    axes.set_title("\n".join(wrapped(line, {1: 64, 2: 44}.get(columns, 28)) for line in lines))


def metric_label(metric: str) -> str:
    return getattr(catalogue.metrics().get(metric), "label", "") or literal(metric)


def trainer_style(trainer: str, *, predicted: bool = False) -> Style:
    """A trainer's fixed look. One that isn't ours gets a look that depends only on its name."""
    code = zlib.crc32(trainer.encode())
    colour, marker = OTHER_COLOURS[code % len(OTHER_COLOURS)], MARKERS[code % len(MARKERS)]
    look = catalogue.look(trainer) or Look(trainer, colour, marker)
    suffix, line = (" (predicted)", "--") if predicted or look.predicted else ("", "-")
    return Style(literal(look.label + suffix), look.colour, look.marker, line)


def group_styles(groups: Sequence[Curves]) -> list[Style]:
    """A distinct look for each group. Where trainers differ, each keeps its own colour."""
    trainers = [str(curves.group.get("trainer") or curves.name) for curves in groups]
    styles: list[Style] = []
    for curves, trainer in zip(groups, trainers, strict=True):
        base = trainer_style(trainer, predicted=curves.predicted)
        label, colour, marker = literal(curves.name), base.colour, base.marker
        if catalogue.look(trainer) and "trainer" in curves.group:
            rest = {key: value for key, value in curves.group.items() if key != "trainer"}
            label = base.label + (", " + literal(group_name(rest)) if rest else "")
        if not catalogue.look(trainer) or len(set(trainers)) == 1:
            taken = {style.colour for style in styles}
            colour = next((x for x in (colour, *OTHER_COLOURS) if x not in taken), colour)
        taken = {style.marker for style in styles if style.colour == colour}
        marker = next((x for x in (marker, *MARKERS) if x not in taken), marker)
        styles.append(Style(label, colour, marker, base.linestyle))
    return styles


def panels(
    count: int, *, share_y: bool = True, columns: int | None = None
) -> tuple[Figure, list[Axes]]:
    """A figure as wide as a page, with `count` panels. Call it inside `print_style`."""
    columns = columns or (2 if count == 4 else min(count, 3))
    rows = math.ceil(count / columns)
    size = (5.2, 3.9) if count == 1 else (7.0, 2.3 * rows + 0.5)
    figure = NotebookFigure(figsize=size, layout="constrained")
    axes: list[Axes] = []
    for index in range(count):
        shared = axes[0] if axes and share_y else None
        axes.append(figure.add_subplot(rows, columns, index + 1, sharey=shared))
    return figure, axes


def add_legend(figure: Figure) -> None:
    """One legend for all the panels, below them, where it hides no data."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        for label, handle in zip(labels, handles, strict=True):
            entries.setdefault(label, handle)
    if entries:
        keys = (
            "left out of the fit ",
            "some runs diverged ",
            "threshold ",
        )  # they follow the series
        entries = dict(sorted(entries.items(), key=lambda x: f"{x[0]} ".startswith(keys)))
        longest = max(len(line) for label in entries for line in label.split("\n"))
        columns = max(1, min(len(entries), int(figure.get_figwidth() / (0.065 * longest + 0.6))))
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
        figure.set_figheight(
            figure.get_figheight() + 0.17 * (math.ceil(len(entries) / columns) - 1)
        )


def save_figure(
    figure: Figure, folder: Path, name: str, formats: Sequence[str] = FORMATS[:2]
) -> list[Path]:
    """Write NAME.pdf and so on, the same bytes for the same figure."""
    paths = [folder / f"{name}.{one_of(*FORMATS).check('format', each)}" for each in formats]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with print_style():
            for path in paths:
                figure.savefig(path, metadata=_UNDATED.get(path.suffix))
    except OSError as error:
        raise InputError(
            f"figures can't be written to {folder}: {error.strerror}.\nGive a writable folder."
        ) from error
    return paths
