"""Put together the figures of some fits, and save them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from hierfeat.analysis.estimation.decays import Decay
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.families import Family
from hierfeat.analysis.output.curve_figures import collapse, learning_curves
from hierfeat.analysis.output.decay_figures import decay_curves
from hierfeat.analysis.output.histories import (
    NO_HISTORIES,
    history_figure,
    history_names,
    read_histories,
)
from hierfeat.analysis.output.labels import Labels, check_labels, names_of
from hierfeat.analysis.output.layout import (
    FORMATS,
    fit_text,
    save_figure,
)
from hierfeat.analysis.output.marks import fit_styles
from hierfeat.analysis.output.pages import (
    Page,
    StyleSource,
    print_style,
    read_page,
)
from hierfeat.analysis.output.rate_figures import success_rates
from hierfeat.analysis.output.scaling_figures import (
    laws,
    scaling,
    thresholds,
)
from hierfeat.analysis.output.tuning_figures import tuning
from hierfeat.analysis.reading import Source, stores_of
from hierfeat.errors import InputError

MOST_GROUPS = 24


def _check_count(groups: int) -> None:
    if groups > MOST_GROUPS:
        raise InputError(
            f"{groups} groups are too many to draw.\nChoose up to {MOST_GROUPS} with --where."
        )


def figures_of(
    fits: Sequence[Exponent], families: Sequence[Family], page: Page | None = None
) -> Iterator[tuple[str, Figure]]:
    """Yield the figures of these fits, and then that of these families' laws."""
    fits = [fit for fit in fits if fit.points]
    _check_count(len(fits))
    with print_style(page):
        styles = fit_styles(fits)
    makers: dict[str, Callable[[], Figure | None]] = {
        "learning_curves": lambda: learning_curves(fits, styles),
        "success_rates": lambda: success_rates(fits, styles),
        "scaling": lambda: scaling(fits, styles),
        "tuning": lambda: tuning(fits, styles),
        "collapse": lambda: collapse(fits, styles),
        "thresholds": lambda: thresholds(fits, styles),
        "laws": lambda: laws(families),
    }
    for name, make in makers.items():
        with print_style(page):
            figure = fit_text(drawn) if fits and (drawn := make()) else None
        if figure:
            yield name, figure


Fits = Sequence[Exponent | Family | Decay]


def make_figures(fits: Fits, page: Page | None = None) -> Iterator[tuple[str, Figure]]:
    """Yield each figure that the data can support, with its name."""
    decays = [x for x in fits if isinstance(x, Decay)]
    _check_count(len({decay.curves for decay in decays}))
    members = [x for x in _members(fits) if isinstance(x, Exponent)]
    yield from figures_of(members, [x for x in fits if isinstance(x, Family)], page)
    with print_style(page):
        figure = fit_text(drawn) if (drawn := decay_curves(decays)) else None
    if figure:
        yield "beta", figure


def _members(fits: Fits) -> list[Exponent | Decay]:
    return [fit for x in fits for fit in (x.fits if isinstance(x, Family) else [x])]


def _page(fits: Fits, width: float | None, labels: Labels | None, style: StyleSource) -> Page:
    check_labels(labels or {}, names_of(fit.curves for fit in _members(fits)))
    return read_page(width, labels, style)


def draw_figures(
    fits: Fits,
    *,
    width: float | None = None,
    labels: Labels | None = None,
    style: StyleSource = None,
) -> dict[str, Figure]:
    """Return matplotlib figures of what `fit`, `fit_laws` or `fit_beta` gave.

    As far as the data allow, they are learning_curves, success_rates, scaling, tuning,
    collapse, thresholds, laws and beta. `width` is in inches, and `labels` maps old names to new
    ones. `style` is a .mplstyle file, a style's name or a dict, and comes before your rcParams.
    """
    return dict(make_figures(fits, _page(fits, width, labels, style)))


def save_figures(
    fits: Fits,
    folder: str | Path,
    formats: Sequence[str] = FORMATS[:2],
    *,
    width: float | None = None,
    labels: Labels | None = None,
    style: StyleSource = None,
) -> list[Path]:
    """Write those figures in each of the formats: any of pdf, png and svg."""
    figures = make_figures(fits, _page(fits, width, labels, style))
    return [path for name, f in figures for path in save_figure(f, Path(folder), name, formats)]


def draw_histories(
    source: Source,
    colour_by: str | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    width: float | None = None,
    labels: Labels | None = None,
    style: StyleSource = None,
) -> Figure:
    """Return a figure of a store's training histories, coloured by the key that was swept."""
    runs = read_histories(stores_of(source), where)
    if runs:
        check_labels(labels or {}, history_names(runs))
    with print_style(read_page(width, labels, style)):
        if figure := history_figure(runs, colour_by):
            return figure
    raise InputError(NO_HISTORIES)
