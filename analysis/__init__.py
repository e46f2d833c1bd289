"""From records to answers: tables, thresholds, exponents, figures and the report.

The names are imported on first use, so that a command loads only what it needs.
"""

from typing import TYPE_CHECKING

from hierfeat.lazy import on_first_use

if TYPE_CHECKING:
    from hierfeat.analysis.estimation.decays import Decay, fit_beta
    from hierfeat.analysis.estimation.exponents import Exponent, compare, fit
    from hierfeat.analysis.estimation.families import fit_laws
    from hierfeat.analysis.output.figures import draw_figures, draw_histories, save_figures
    from hierfeat.analysis.reading import read_curves
    from hierfeat.analysis.tables.columns import Layout

__all__ = [
    "Decay",
    "Exponent",
    "Layout",
    "compare",
    "draw_figures",
    "draw_histories",
    "fit",
    "fit_beta",
    "fit_laws",
    "read_curves",
    "save_figures",
]


__getattr__ = on_first_use(
    __name__,
    {
        "Decay": "estimation.decays",
        "fit_beta": "estimation.decays",
        "Exponent": "estimation.exponents",
        "compare": "estimation.exponents",
        "fit": "estimation.exponents",
        "fit_laws": "estimation.families",
        "Layout": "tables.columns",
        "read_curves": "reading",
        "draw_figures": "output.figures",
        "draw_histories": "output.figures",
        "save_figures": "output.figures",
    },
)
