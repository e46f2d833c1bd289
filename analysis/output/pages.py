"""The page that figures are drawn for: its width, its matplotlib style and its labels."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style

from hierfeat.analysis.output.labels import Labels
from hierfeat.errors import InputError
from hierfeat.messages import log

NARROWEST, WIDEST = 2.0, 30.0  # inches
COLUMN = 4.5  # a figure narrower than this has smaller type
_SETTINGS = {
    "font.size": 9,
    "axes.titlesize": "medium",
    "figure.titlesize": "medium",
    "legend.fontsize": "small",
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
_IN_A_COLUMN = {"font.size": 8.4, "lines.linewidth": 1.1, "lines.markersize": 3}

StyleSource = str | Path | Mapping[str, Any] | None  # a file, a built-in style's name, or rcParams


@dataclass(frozen=True)
class Page:
    width: float | None = None  # in inches. Without one, each figure has its own.
    labels: Labels = field(default_factory=dict)
    settings: dict[Any, Any] = field(default_factory=dict)  # rcParams


_PAGE: ContextVar[Page | None] = ContextVar("page", default=None)


def current_page() -> Page:
    return _PAGE.get() or Page()


def is_changed(key: Any) -> bool:
    """Whether one of matplotlib's rcParams differs from its default."""
    return bool(matplotlib.rcParams[key] != matplotlib.rcParamsDefault[key])


def _read_style(style: StyleSource) -> dict[Any, Any]:
    try:
        if style is None or isinstance(style, Mapping):
            return dict(matplotlib.RcParams(style or {}))
        if style in matplotlib.style.library:
            return dict(matplotlib.style.library[str(style)])
        path = Path(style).expanduser()
        if found := dict(matplotlib.rc_params_from_file(path, use_default_template=False)):
            return found
        reason = "it sets nothing"
    except (OSError, ValueError, KeyError) as error:
        reason = getattr(error, "strerror", None) or str(error).strip("'\"")
    raise InputError(
        f"the style {style} can't be used: {reason}.\n"
        "Give a .mplstyle file, or the name of one of matplotlib's styles, such as ggplot."
    )


def read_page(
    width: float | None = None, labels: Labels | None = None, style: StyleSource = None
) -> Page:
    """The style comes first, then the rcParams that the caller has changed, and then ours."""
    chosen = _read_style(style)
    with matplotlib.style.context(chosen):
        if width is None and is_changed("figure.figsize"):
            width = min(max(matplotlib.rcParams["figure.figsize"][0], NARROWEST), WIDEST)
        if width is not None and not (isinstance(width, Real) and NARROWEST <= width <= WIDEST):
            raise InputError(
                f"a figure can't be {width} inches wide.\nGive a width from {NARROWEST:g} to "
                f"{WIDEST:g}, such as 3.25 for a column."
            )
        ours = _SETTINGS | (_IN_A_COLUMN if width and width < COLUMN else {})
        settings = {key: value for key, value in ours.items() if not is_changed(key)} | chosen
        settings["text.parse_math"] = True
        if width:
            settings["savefig.bbox"] = "standard"  # a tight box would change the width
        if matplotlib.rcParams["text.usetex"] and not all(map(shutil.which, ("latex", "dvipng"))):
            log.warning("text.usetex needs latex and dvipng, so matplotlib sets the text itself.")
            settings["text.usetex"] = False
    return Page(width, dict(labels or {}), settings)


def without_matplotlibrc() -> contextlib.AbstractContextManager[Any]:
    """Ignore matplotlibrc, so that a command's figures depend only on its arguments."""
    return matplotlib.style.context("default")


@contextlib.contextmanager
def print_style(page: Page | None = None) -> Iterator[None]:
    """Apply a page's style while drawing. The default is the enclosing context's page."""
    token = _PAGE.set(page := page or _PAGE.get() or read_page())
    try:
        with matplotlib.style.context(page.settings):
            yield
    finally:
        _PAGE.reset(token)
