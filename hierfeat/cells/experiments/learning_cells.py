"""Plan the cells in which a trainer learns a target: check them, and estimate their cost."""

import contextlib
import math
import pkgutil
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import yaml

from hierfeat.activations import Activation
from hierfeat.cells.cell import REVISION, Cell, is_built_in
from hierfeat.cells.code.modules import sources
from hierfeat.cells.experiments.checks import Once
from hierfeat.cells.experiments.components import Component, check_component
from hierfeat.cells.experiments.function_cells import Function
from hierfeat.cells.experiments.tasks import try_task, wants_flat
from hierfeat.cells.host.gpus import can_use_gpu
from hierfeat.cells.options import TABLE, catalogue
from hierfeat.cells.options.arithmetic import evaluate_count
from hierfeat.cells.options.catalogue import GROUPS, TASK_GROUPS
from hierfeat.cells.options.formulas import make_option
from hierfeat.cells.options.keys import Option, unknown_key
from hierfeat.cells.options.rules import is_number
from hierfeat.data import Data, File
from hierfeat.environment import reveal
from hierfeat.errors import InputError
from hierfeat.messages import note
from hierfeat.metrics import left_out, reported
from hierfeat.networks import ThreeLayer
from hierfeat.numerics.streams import BLOCK
from hierfeat.problems import Problem
from hierfeat.problems.own_data import DataTrial, try_data
from hierfeat.problems.setup import CellKeys, Setup, Trial
from hierfeat.store.measurements import is_pilot
from hierfeat.targets import Labels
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
    task, args = config.pop("task", None), config.pop("args", {})
    if args and not task:
        raise InputError(
            "args has no effect without a function.\nAdd function=MODULE.NAME, or a task."
        )
    groups = [group for group in GROUPS if not (task and group in TASK_GROUPS)]
    d = int(config["d"]) if is_number(config["d"]) else 1  # it is checked below
    parts = {group: once(check_component, group, config[group], d, once) for group in groups}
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
        group: parts[group].option if isinstance(parts[group].option, Option) else _PLAIN[group]()
        for group in groups
    }
    trainer, schema = options.pop("trainer"), parts["trainer"].schema
    choices, own = dict(config["choices"]), {}
    if task:
        function = once(Function.find, str(task), "task")
        own["args"], numbers = once(function.arguments, TABLE.check("args", args), d)
        given = own["args"] | {key.removeprefix("args."): x for key, x in numbers.items()}
        options["data"] = once(
            try_task, function, reveal(given), d, top.n_test, wants_flat(trainer)
        )
        options["target"], choices["task"] = Labels(), function.name
        parts["task"] = Component(None, None, function.config, {}, function.modules, numbers)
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
    problem = Problem(**vars(top) | {"validation": share}, **options, code=parts["trainer"].code)
    if isinstance(problem.data, File):
        _check_file(problem, problem.data, n, held, once)
        keys = _file_keys(problem, problem.data, parts["data"].config)
        parts["data"] = replace(parts["data"], config=keys)
    drawn = DataTrial() if task else once(_try_data, problem.data, d, parts["data"].config)
    if not task and is_built_in(parts["target"].config["_target_"]):
        drawn.check()
    problem.target.check(top.d, problem.data)
    setup = problem.setup(n)
    try:
        _check_shapes(problem, trainer)
        trainer.check(setup)
    except InputError as error:
        name = f"trainer={config['choices']['trainer']}"
        raise InputError(str(error).replace("this trainer", name)) from None
    setup = replace(setup, trial=once(_try_out, trainer, replace(problem, seed=0)))
    cost = trainer.cost(setup)
    # A user's subclass may use more groups and report more metrics than the class it is based on.
    used = [group for group in parts if not (schema and group in schema.unused_groups())]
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
        config={**keys, "n": n + held, "choices": {g: choices[g] for g in used}}
        | own
        | {group: parts[group].config for group in used},
        memory=float(cost.memory + _data_memory(problem, setup)),
        flops=float(cost.flops and cost.flops + 1e8),
        serial=float(min(cost.flops, cost.serial + DRAW_FLOPS * n * setup.d)),
        metrics=[name for name in metrics if name not in absent],
        files={path: sha for group in used for path, sha in parts[group].files.items()},
        modules=modules,
        values=values | {key: value for g in used for key, value in parts[g].values.items()},
        keep=keep,
        stack=trainer.stack_size(setup),
        alone=setup.trial.alone if setup.trial else "",
        cpu_only=predicted
        or 0 < cost.flops <= cost.serial
        or not once(can_use_gpu, sources(modules), True),
    )


def _data_memory(problem: Problem, setup: Setup) -> float:
    d, r, outputs = setup.d, setup.target.rank or 1, setup.coding.outputs
    tests = setup.n_test * (2 * d + 8 * outputs) * setup.itemsize
    if not problem.task:
        return 8 * (6 * r * d**2 + 3 * BLOCK * r * d) + tests
    rows = setup.n + setup.n_test  # they are held as the task gave them, and shuffled
    given = 24 * rows * (math.prod(problem.task.shape) + math.prod(setup.coding.shape))
    return given + (16 * min(rows, BLOCK) + 2 * setup.n * setup.itemsize) * (d + outputs) + tests


def _check_shapes(problem: Problem, trainer: Trainer) -> None:
    task, coding = problem.task, problem.coding
    if problem.noise and (task or coding.outputs > 1):
        raise InputError("noise is for labels that are numbers, and not a task's.\nRemove it.")
    if trainer.fits_any_shape:
        return
    cure = "Use end_to_end, linearized, ntk or rfm."
    if coding.outputs > 1:
        raise InputError(f"this trainer fits one number, and the labels are {coding}.\n{cure}")
    if task and task.width != problem.d:
        raise InputError(
            f"this trainer needs d={problem.d} numbers in an input, and those of task={task.name} "
            f"are {'tokens' if task.tokens else 'numbers'} of shape {task.shape}.\n{cure}"
        )


def _file_keys(problem: Problem, data: File, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Spell out what `auto` came to, as it is the same cell as with those values."""
    label = data.examples.label if data.label == "auto" else data.label
    spelt = {key: value for key, value in keys.items() if key != "classes"} | {"label": label}
    return spelt | {"classes": True} if problem.coding.classes > 2 else spelt


def _try_data(data: Data, d: int, config: Mapping[str, Any]) -> DataTrial:
    """The config tells calls apart, as a user's class may leave its keys out of its repr."""
    return try_data(data, d)


def _try_out(trainer: Trainer, problem: Problem) -> Trial | None:
    return trainer.try_out(problem)


def _check_file(problem: Problem, data: File, n: int, held: int, once: Once) -> None:
    data.check(problem.d)
    if not problem.has_features:
        data.refuse_unclear_labels()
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
