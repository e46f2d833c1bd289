"""Plan the cells in which a trainer learns a target: check them, and estimate their cost."""

import contextlib
import math
import pkgutil
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import yaml

from hierfeat.activations import Activation
from hierfeat.cells.cell import REVISION, Cell, is_built_in
from hierfeat.cells.experiments.checks import Once
from hierfeat.cells.experiments.components import check_component
from hierfeat.cells.host.gpus import can_use_gpu
from hierfeat.cells.options import catalogue
from hierfeat.cells.options.arithmetic import evaluate_count
from hierfeat.cells.options.catalogue import GROUPS
from hierfeat.cells.options.formulas import make_option
from hierfeat.cells.options.keys import Option, unknown_key
from hierfeat.cells.options.rules import is_number
from hierfeat.data import Data, File
from hierfeat.errors import InputError
from hierfeat.messages import note
from hierfeat.metrics import left_out, reported
from hierfeat.networks import ThreeLayer
from hierfeat.numerics.streams import BLOCK
from hierfeat.problems import Problem
from hierfeat.problems.own_data import DataTrial, try_data
from hierfeat.problems.setup import CellKeys, Setup, Trial
from hierfeat.store.measurements import is_pilot
from hierfeat.targets.base import Target
from hierfeat.trainers.base import Trainer

VALIDATION = 0.1  # the share of n that `validation=auto` holds out
DRAW_FLOPS = 100  # for each coordinate of a sample, which even a GPU's job draws on the host
# What planning assumes of a user's class that it couldn't make, or that isn't based on ours.
_PLAIN = dict(zip(GROUPS, (Target, Data, Activation, ThreeLayer, Trainer), strict=True))


def file_defaults(config: dict[str, Any], once: Once) -> dict[str, Any]:
    """The target and d that a config's data file brings."""
    data = once(check_component, "data", config["data"], config["d"], once).option
    if not isinstance(data, File):
        return {}
    data.check(3)
    return {"target": "labels", "d": data.width}


def make_cell(config: dict[str, Any], keep: list[str], once: Once) -> Cell:
    config.pop("function", None)
    if config.pop("args", None):
        raise InputError("args has no effect without a function.\nAdd function=MODULE.NAME.")
    d = int(config["d"]) if is_number(config["d"]) else 1  # it is checked below
    parts = {group: once(check_component, group, config[group], d, once) for group in GROUPS}
    names = [item.name for item in fields(CellKeys)]
    known = {*names, "n", "choices", *GROUPS}
    if unknown := config.keys() - known:
        raise unknown_key(min(unknown), known | {"store", "device", "cluster"})
    d = CellKeys(d=config["d"], seed=config["seed"]).d
    top, formulas = make_option(
        CellKeys, {name: config[name] for name in names if name in config}, d
    )
    values = {name: getattr(top, name) for name in formulas}
    options: dict[str, Any] = {
        group: parts[group].option if isinstance(parts[group].option, Option) else plain()
        for group, plain in _PLAIN.items()
    }
    trainer, schema = options.pop("trainer"), parts["trainer"].schema
    asked = evaluate_count("n", config["n"], d)
    share, predicted = top.validation, bool(trainer.look and trainer.look.predicted)
    if share == "auto":
        share = 0.0 if trainer.validates or predicted else VALIDATION
    if share and getattr(trainer, "simulate", None) == "chain":
        raise InputError(
            "trainer.simulate=chain has no model to validate.\nTune it with `hierfeat measure`."
        )
    if held := math.ceil(share * asked):
        values["validation_samples"] = held
    if held >= asked:
        raise InputError(f"validation={share} leaves none of n={asked} to train on.\nRaise n.")
    n = trainer.samples(asked - held, d)
    setup = Setup(top.d, n, top.n_test, np.dtype(top.dtype).itemsize, **options)
    problem = Problem(**vars(top) | {"validation": share}, **options, code=parts["trainer"].code)
    if isinstance(setup.data, File):
        _check_file(problem, setup.data, n, held, once)
        if setup.data.label == "auto":  # it is the same cell as with the label's name
            named = parts["data"].config | {"label": setup.data.examples.label}
            parts["data"] = replace(parts["data"], config=named)
    drawn = once(_try_data, setup.data, d, parts["data"].config)
    if is_built_in(parts["target"].config["_target_"]):
        drawn.check()
    setup.target.check(top.d, setup.data)
    try:
        trainer.check(setup)
    except InputError as error:
        name = f"trainer={config['choices']['trainer']}"
        raise InputError(str(error).replace("this trainer", name)) from None
    setup = replace(setup, trial=once(_try_out, trainer, replace(problem, seed=0)))
    cost, r = trainer.cost(setup), setup.target.rank or 1
    data = 8 * (6 * r * d**2 + 3 * BLOCK * r * d) + setup.n_test * (2 * d + 8) * setup.itemsize
    # A user's subclass may use more groups and report more metrics than the class it is based on.
    used = [group for group in GROUPS if not (schema and group in schema.unused_groups())]
    keys = vars(top) | {"validation": share} | formulas
    if not keys["validation"]:  # as in the cells from before this key
        del keys["validation"]
    of_file = setup.data.revision(top.seed) if isinstance(setup.data, File) else 0
    of_names = any(parts[group].revised for group in used)
    # The samples of a `draw` that reuses its buffer were once overwritten.
    if revision := trainer.revision(setup) + of_file + of_names + drawn.reuses_buffer:
        keys[REVISION] = revision
    validated = reported("validation") if held or trainer.validates else ()
    absent = left_out(problem)
    if setup.trial and setup.trial.parameters and not setup.trial.hidden:
        absent |= set(reported("hidden"))
    metrics = [*schema.reports(), *validated] if schema and schema.metrics else []
    modules = {name: file for group in used for name, file in parts[group].modules.items()}
    return Cell(
        config={**keys, "n": n + held, "choices": {g: config["choices"][g] for g in used}}
        | {group: parts[group].config for group in used},
        memory=float(cost.memory + data),
        flops=float(cost.flops and cost.flops + 1e8),
        serial=float(min(cost.flops, cost.serial + DRAW_FLOPS * n * d)),
        metrics=[name for name in metrics if name not in absent],
        files={path: sha for group in used for path, sha in parts[group].files.items()},
        modules=modules,
        values=values | {key: value for g in used for key, value in parts[g].values.items()},
        keep=keep,
        cpu_only=predicted or 0 < cost.flops <= cost.serial or not once(can_use_gpu, modules, True),
    )


def _try_data(data: Data, d: int, config: Mapping[str, Any]) -> DataTrial:
    """The config tells calls apart, as a user's class may leave its keys out of its repr."""
    return try_data(data, d)


def _try_out(trainer: Trainer, problem: Problem) -> Trial | None:
    return trainer.try_out(problem)


def _check_file(problem: Problem, data: File, n: int, held: int, once: Once) -> None:
    data.check(problem.d)
    # A cell is marked as a pilot after it is planned, and then has fewer rows to train on.
    split = replace(problem, pilot=is_pilot(problem.seed, None)).split
    assert split
    if n > len(split.training) or held > len(split.validation):
        rows = len(split.training) + len(split.validation)
        raise InputError(
            f"n={n + held} is more than the {rows} rows that {data.path} has, once the test rows "
            "are set aside.\nLower n, or n_test."
        )
    if problem.d < (width := data.width):
        once(note, f"below d={width}, the inputs are the top principal components of {data.path}.")


def option_class(group: str, choice: str) -> Any:
    """The class of a built-in option such as trainer=ntk, or None if there is no such option."""
    if choice not in catalogue.options(group):
        return None
    content = yaml.safe_load((catalogue.CONF / group / f"{choice}.yaml").read_bytes())
    if "_target_" not in content:  # a variation on another option
        return option_class(group, content["defaults"][0])
    return pkgutil.resolve_name(content["_target_"])


def dimension_step(settings: Mapping[str, Any]) -> int:
    """The number that d must be a multiple of, given the columns of a table's row."""
    if target := option_class("target", str(settings.get("target"))):
        keys = {item.name: settings.get(f"target.{item.name}") for item in fields(target)}
        with contextlib.suppress(InputError):
            return int(target(**{k: v for k, v in keys.items() if v is not None}).dimension_step)
    return 1
