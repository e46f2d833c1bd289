"""From records to answers: tables, thresholds, exponents, figures and the report.

The names are imported on first use, so that `hierfeat export` doesn't wait for pandas.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hierfeat.analysis.columns import Layout
    from hierfeat.analysis.curves import read_curves
    from hierfeat.analysis.exponents import Fit, compare, fit
    from hierfeat.analysis.figures import save_figures

__all__ = ["Fit", "Layout", "compare", "fit", "read_curves", "save_figures"]

_MODULES = {"Layout": "columns", "read_curves": "curves", "save_figures": "figures"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES.get(name, 'exponents')}"), name)
