"""Compose configs with Hydra, once for each combination of groups, and merge plain values."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from hierfeat.cells.cell import Cell
from hierfeat.cells.config.builder import CellBuilder
from hierfeat.cells.config.keys import LAUNCH_KEYS
from hierfeat.cells.config.overrides import argument_table, refuse_hydra_key
from hierfeat.cells.experiments.calling import AXES
from hierfeat.cells.experiments.function_cells import Function
from hierfeat.cells.host.process import importing_from
from hierfeat.cells.options import catalogue
from hierfeat.cells.options.catalogue import FUNCTIONS, GROUPS, TASK_GROUPS
from hierfeat.cells.options.keys import unknown_key
from hierfeat.environment import hide
from hierfeat.errors import InputError
from hierfeat.messages import log

CONFIG_ERRORS = (HydraException, OmegaConfBaseException, yaml.YAMLError)
Config = dict[str, Any]
FILE = "hierfeat.data.File"


def config_error(error: Exception) -> InputError:
    """Cut an error from Hydra, OmegaConf or YAML down to its first lines."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return InputError(f"the config can't be composed: {' '.join(lines[:4])}")


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Set aside Hydra's global state for a while, as the caller may be a Hydra app itself."""
    theirs = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with (
            warnings.catch_warnings(),
            initialize_config_module("hierfeat.conf", version_base="1.3"),
        ):
            warnings.simplefilter("ignore", UserWarning)
            yield
    finally:
        GlobalHydra.instance().hydra = theirs


class Composer:
    """Turns overrides into validated cells. `config_dirs` hold the user's own options."""

    def __init__(self, config_dirs: Sequence[str] = ()) -> None:
        self.config_dirs = [Path(folder).expanduser().absolute() for folder in config_dirs]
        for folder in self.config_dirs:
            if not folder.is_dir():
                raise InputError(f"--config-dir {folder} is not a folder.\nCheck the path.")
        self.composed: dict[tuple[tuple[str, str], ...], Config] = {}

    @classmethod
    def of_composed(cls, config_dirs: Sequence[str], composed: Mapping[Any, Config]) -> "Composer":
        """Go on from what another has composed, though its folders may have changed or gone."""
        composer = cls([folder for folder in config_dirs if Path(folder).is_dir()])
        composer.composed.update(composed)
        return composer

    def options(self, group: str) -> list[str]:
        return catalogue.options(group, self.config_dirs)

    def has_key(self, choices: Mapping[str, Any], key: str) -> bool:
        """Whether these options have a dotted key."""
        return argument_table(key) in _dotted(self._compose(choices))

    def launch_settings(self, choice: str = "local") -> Config:
        """Return the defaults of `store`, `device` and `cluster` for one cluster option."""
        config = _resolve(self._compose({"cluster": choice}))
        return {key: config[key] for key in LAUNCH_KEYS}

    def cells(
        self, points: Iterable[Mapping[str, Any]], builder: CellBuilder | None = None
    ) -> list[Cell]:
        """Return a cell for each mapping of keys to single values.

        A dotted key applies where the chosen option has it, and is refused if none has.
        """
        points, builder = list(points), builder or CellBuilder()
        named = {key.partition(".")[0] for point in points for key in point}
        configs = self.unchecked(points, builder)
        with importing_from(list(map(str, self.config_dirs))):
            cells = [builder.build(_resolve(config)) for config in configs]
            for key in FUNCTIONS:
                names = [cell.config["choices"].get(key) for cell in cells]
                for name in sorted(set(filter(None, names))):
                    its = [cell for cell, each in zip(cells, names, strict=True) if each == name]
                    builder.function(name, key).check_cells(its, named)
        for group in sorted(named & set(GROUPS)):
            if not any(group in cell.config for cell in cells):
                if all("function" in cell.config for cell in cells):
                    raise InputError(f"{group} has no effect on a function.\nRemove it.")
                if group in TASK_GROUPS and any("task" in cell.config for cell in cells):
                    raise InputError(f"a task takes the place of {group}.\nRemove one of them.")
                log.warning(
                    f"{group} has no effect on {cells[0].method}, which has keys "
                    "of its own. `hierfeat run --cfg job` shows them."
                )
        return cells

    def cell(self, point: Mapping[str, Any], builder: CellBuilder) -> Cell:
        """Return one point's cell, passing over the keys that its options don't have."""
        with importing_from(list(map(str, self.config_dirs))):
            return builder.build(_resolve(self._merge(point, builder)[0]))

    def unchecked(self, points: Iterable[Mapping[str, Any]], builder: CellBuilder) -> list[Config]:
        """Return the points' configs, whose keys are known but whose values may be wrong."""
        configs = []
        applied: dict[str, bool] = {}
        with importing_from(list(map(str, self.config_dirs))):
            for point in points:
                config, taken = self._merge(point, builder)
                applied |= {key: found or applied.get(key, False) for key, found in taken.items()}
                configs.append(config)
            if unknown := [key for key, found in applied.items() if not found]:
                raise _unknown(unknown[0], configs, builder)
        return configs

    def _merge(
        self, point: Mapping[str, Any], builder: CellBuilder
    ) -> tuple[Config, dict[str, bool]]:
        """Return a point's config, and whether that has each of the point's plain keys."""
        return self._merge_given({**self.implied(point, builder), **point}, builder)

    def _merge_given(
        self, point: Mapping[str, Any], builder: CellBuilder
    ) -> tuple[Config, dict[str, bool]]:
        function = builder.function(str(point["function"])) if point.get("function") else None
        config = self._base(point, function)
        if point.get("task") and not function:
            function = builder.function(str(point["task"]), "task")
            for group in TASK_GROUPS:
                del config[group], config["choices"][group]
        plain = ((key, value) for key, value in point.items() if key not in GROUPS)
        return config, {key: _assign(config, key, value, function) for key, value in plain}

    def implied(self, point: Mapping[str, Any], builder: CellBuilder) -> Config:
        """Return what a task, a model or a data file brings, where nothing else chooses it."""
        if point.get("function"):
            return {}
        trainer = implied_trainer(point)
        if point.get("task"):
            return trainer
        return trainer | self._of_file({**trainer, **point}, builder)

    def _of_file(self, point: Mapping[str, Any], builder: CellBuilder) -> Config:
        """Return the target and d that a data file brings."""
        base = self._compose({group: point[group] for group in GROUPS if group in point})
        data = base["data"] if isinstance(base["data"], dict) else {}
        if FILE not in (data.get("_target_"), data.get("_schema_")):
            return {}
        # A key such as target.power chooses the usual target, and a user's option may set either.
        usual, given = self._compose({}), {key.partition(".")[0] for key in point}
        keys = [key for key in ("target", "d") if key not in given and base[key] == usual[key]]
        if not keys:
            return {}
        config = _resolve(self._merge_given(point, builder)[0]) | {"d": usual["d"]}
        with importing_from(list(map(str, self.config_dirs))):
            brought = builder.file_defaults(config)
        return {key: brought[key] for key in keys if key in brought}

    def default_d(self, point: Mapping[str, Any], builder: CellBuilder) -> Any:
        """Return the d of a point that gives none."""
        with importing_from(list(map(str, self.config_dirs))):
            return self._merge(point, builder)[0]["d"]

    def defaults(self, cell: Cell, group: str) -> Config:
        """Return the default of each key in one of a cell's groups, or of its function."""
        if group not in FUNCTIONS:
            listed = self._compose({group: cell.config["choices"][group]})[group]
            return dict(cell.config[group] | hide(listed))  # a key that it lacks can't be set
        with importing_from(list(map(str, self.config_dirs))):
            return dict(hide(Function.find(cell.config["choices"][group], group).defaults))

    def _base(self, point: Mapping[str, Any], function: Function | None) -> Config:
        """Return a point's config before its plain values are merged in."""
        if function:
            base = self._compose({"cluster": "local"})
            axes = {
                key: base[key] if function.defaults.get(key) is None else function.defaults[key]
                for key in AXES
            }
            return axes | {"function": function.name, "args": {}, "keep": []}
        base = self._compose({group: point[group] for group in GROUPS if group in point})
        return {key: _copy(value) for key, value in base.items() if key not in LAUNCH_KEYS}

    def _compose(self, choices: Mapping[str, Any]) -> Config:
        key = tuple((group, str(option)) for group, option in choices.items())
        if key not in self.composed:
            for group, option in key:
                if option not in (options := self.options(group)):
                    raise InputError(f"{group}={option} is not known.\nUse {', '.join(options)}.")
            folders = ",".join(_quoted(f"file://{folder}") for folder in self.config_dirs)
            overrides = [f"{group}={_quoted(option)}" for group, option in key]
            try:
                with _own_hydra():
                    composed = compose(
                        "config",
                        [*overrides, f"hydra.searchpath=[{folders}]"],
                        return_hydra_config=True,
                    )
            except CONFIG_ERRORS as error:
                raise config_error(error) from None
            config: Any = OmegaConf.to_container(composed)
            chosen = config.pop("hydra")["runtime"]["choices"]
            self.composed[key] = config | {"choices": {group: chosen[group] for group in GROUPS}}
        return self.composed[key]


def implied_trainer(point: Mapping[str, Any]) -> Config:
    """A task or a model is for `end_to_end`, unless the point names a trainer."""
    is_own = point.get("task") or point.get("trainer.model")
    return {"trainer": "end_to_end"} if is_own and "trainer" not in point else {}


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "\\'") + "'"


def _copy(value: Any) -> Any:
    return {key: _copy(item) for key, item in value.items()} if isinstance(value, dict) else value


def _dotted(config: Config, prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        if key != "choices" and not key.startswith("_"):
            yield prefix + key
            if isinstance(value, dict):
                yield from _dotted(value, f"{prefix}{key}.")


def _unknown(key: str, configs: Sequence[Config], builder: CellBuilder) -> InputError:
    refuse_hydra_key(key)
    known = {name for config in configs for name in _dotted(config)} | set(LAUNCH_KEYS)
    functions = sorted({(x[kind], kind) for x in configs for kind in FUNCTIONS if x.get(kind)})
    if key.startswith("args.") and not functions:
        return InputError(
            f"{key} has no effect without a function.\nAdd function=MODULE.NAME, or a task."
        )
    known.update(f"args.{name}" for each in functions for name in builder.function(*each).keys)
    owners = [name for name, kind in functions if kind == "function" or key.startswith("args.")]
    return unknown_key(key, known, " or ".join(owners) or "the chosen options")


def _assign(config: Config, key: str, value: Any, function: Function | None) -> bool:
    """Set a dotted key, and return whether the config has it."""
    *parents, last = key.split(".")
    is_argument = bool(function and parents[:1] == ["args"] and function.takes(key.split(".")[1]))
    node: Any = config
    if (table := argument_table(key)) != key and not config.get("function"):
        is_argument = table in _dotted(config)
    for parent in parents:
        if is_argument and isinstance(node, dict):
            node.setdefault(parent, {})
        node = node.get(parent) if isinstance(node, dict) else None
    if not isinstance(node, dict) or not (is_argument or last in node) or key.startswith("choices"):
        return False
    node[last] = _copy(value)
    return True


def _resolve(config: Config) -> Config:
    """Fill in interpolations such as ${d}. OmegaConf is slow, so only where there are any."""
    if "${" not in repr(config):
        return config
    try:
        resolved: Any = OmegaConf.to_container(OmegaConf.create(config), resolve=True)
    except (*CONFIG_ERRORS, RecursionError) as error:
        raise config_error(error) from None
    return dict(resolved)
