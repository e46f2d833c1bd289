"""Put together the figures of some fits, and save them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from hierfeat.analysis.estimation.decays import Decay
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.analysis.estimation.families import Family
from hierfeat.analysis.output.curve_figures import collapse, draw_learning_curve, learning_curves
from hierfeat.analysis.output.decay_figures import decay_curves
from hierfeat.analysis.output.marks import fit_styles, label_plainly, mark_dimensions
from hierfeat.analysis.output.rate_figures import success_rates
from hierfeat.analysis.output.scaling_figures import (
    draw_scaling,
    draw_thresholds,
    laws,
    scaling,
    thresholds,
)
from hierfeat.analysis.output.style import FORMATS, print_style, save_figure
from hierfeat.errors import InputError

__all__ = [
    "MOST_GROUPS", "draw_figures", "draw_learning_curve", "draw_scaling", "draw_thresholds",
    "figures_of", "label_plainly", "make_figures", "mark_dimensions", "save_figures",
]  # fmt: skip

MOST_GROUPS = 24


def _check_count(groups: int) -> None:
    if groups > MOST_GROUPS:
        raise InputError(
            f"{groups} groups are too many to draw.\nChoose up to {MOST_GROUPS} with --where."
        )


def figures_of(
    fits: Sequence[Exponent], families: Sequence[Family]
) -> Iterator[tuple[str, Figure]]:
    """Yield the figures of these fits, and then that of these families' laws."""
    fits = [fit for fit in fits if fit.points]
    _check_count(len(fits))
    styles = fit_styles(fits)
    makers: dict[str, Callable[[], Figure | None]] = {
        "learning_curves": lambda: learning_curves(fits, styles),
        "success_rates": lambda: success_rates(fits, styles),
        "scaling": lambda: scaling(fits, styles),
        "collapse": lambda: collapse(fits, styles),
        "thresholds": lambda: thresholds(fits, styles),
        "laws": lambda: laws(families),
    }
    for name, make in makers.items():
        with print_style():
            figure = make() if fits else None
        if figure:
            yield name, figure


def make_figures(fits: Sequence[Exponent | Family | Decay]) -> Iterator[tuple[str, Figure]]:
    """Yield each figure that the data can support, with its name."""
    decays = [x for x in fits if isinstance(x, Decay)]
    _check_count(len({decay.curves for decay in decays}))
    others = [x for x in fits if not isinstance(x, Decay)]
    members = [fit for x in others for fit in (x.fits if isinstance(x, Family) else [x])]
    yield from figures_of(members, [x for x in others if isinstance(x, Family)])
    with print_style():
        figure = decay_curves(decays)
    if figure:
        yield "beta", figure


def draw_figures(fits: Sequence[Exponent | Family | Decay]) -> dict[str, Figure]:
    """Return matplotlib figures of what `fit`, `fit_laws` or `fit_beta` gave.

    As far as the data allow, they are learning_curves, success_rates, scaling, collapse,
    thresholds, laws and beta.
    """
    return dict(make_figures(fits))


def save_figures(
    fits: Sequence[Exponent | Family | Decay],
    folder: str | Path,
    formats: Sequence[str] = FORMATS[:2],
) -> list[Path]:
    """Write those figures in each of the formats: any of pdf, png and svg."""
    figures = make_figures(fits)
    return [path for name, f in figures for path in save_figure(f, Path(folder), name, formats)]
