"""Hand a composed config to the kind of experiment that makes a cell of it."""

from typing import Any

from hierfeat.cells import experiments
from hierfeat.cells.cell import Cell
from hierfeat.cells.config.keys import LAUNCH_KEYS, RunKeys
from hierfeat.cells.experiments.checks import Once
from hierfeat.cells.experiments.function_cells import Function


class CellBuilder:
    """Remembers what it has checked, so make one for each sweep."""

    def __init__(self) -> None:
        self._once = Once()

    def function(self, name: str, key: str = "function") -> Function:
        return self._once(Function.find, name, key)

    def file_defaults(self, config: dict[str, Any]) -> dict[str, Any]:
        return dict(experiments.planner(config).file_defaults(config, self._once))

    def build(self, config: dict[str, Any]) -> Cell:
        """`config` is Hydra's as plain values, with the chosen options' names under `choices`."""
        config = {key: value for key, value in config.items() if key not in LAUNCH_KEYS}
        keep = self._once(_kept, config.pop("keep", []))
        cell: Cell = experiments.planner(config).make_cell(config, keep, self._once)
        return cell


def _kept(given: Any) -> list[str]:
    return RunKeys(keep=given).keep
