"""The kinds of experiment: a user's `function`, and `learning` with the built-in options.

KIND_cells.py plans a kind's cells. KIND.py has `start_worker`, `import_code`, `has_own_pass`,
`run_cells` and `restore`.
They are imported by name, so that a function's sweep loads none of the science.
"""

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from hierfeat.cells.options import catalogue


def _kind(config: Mapping[str, Any]) -> str:
    return "function" if config.get("function") else "learning"


def planner(config: Mapping[str, Any]) -> ModuleType:
    """The module whose `make_cell` checks this config."""
    return importlib.import_module(f"{__name__}.{_kind(config)}_cells")


def runner(config: Mapping[str, Any]) -> ModuleType:
    """The module that runs cells of this config."""
    return importlib.import_module(f"{__name__}.{_kind(config)}")


def dimension_step(settings: Mapping[str, Any]) -> int:
    """The number that d must be a multiple of, given the columns of a table's row."""
    return int(planner(settings).dimension_step(settings)) if settings.get("target") else 1


def ignores_its_seed(settings: Mapping[str, Any]) -> bool:
    """Whether every seed gives the same curve, as in theory's curve for a fixed target."""
    look = catalogue.look(str(settings.get("trainer")))
    is_fixed = settings.get("target.features") != "random"
    return (
        bool(look and look.predicted)
        and is_fixed
        and settings["target"] in catalogue.options("target")
    )
