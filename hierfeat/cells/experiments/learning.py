"""The built-in kind of experiment: a trainer learns a target from n samples."""

import json
import math
import os
import pkgutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from hierfeat.cells.cell import REVISION, SOURCE_KEY, Cell, file_digest, instantiate, is_built_in
from hierfeat.cells.code.modules import find_modules
from hierfeat.cells.experiments import function
from hierfeat.cells.experiments.components import is_library
from hierfeat.cells.experiments.seeding import seeded_import
from hierfeat.cells.experiments.tasks import make_task, wants_flat
from hierfeat.cells.host.generators import IMPORT_SEED, seeded
from hierfeat.cells.host.gpus import start_device
from hierfeat.cells.host.machine import check_device, is_job_without_gpus, peak_memory, visible_gpus
from hierfeat.cells.host.process import reuse_freed_memory
from hierfeat.cells.host.torch_defaults import switch_off_tf32
from hierfeat.cells.options.catalogue import GROUPS
from hierfeat.cells.options.formulas import is_arithmetic
from hierfeat.data import File, Task
from hierfeat.errors import InputError, TrainingError
from hierfeat.messages import log
from hierfeat.metrics import evaluate
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.streams import Map, in_blocks
from hierfeat.problems import Fit, Problem
from hierfeat.store import kept
from hierfeat.store.measurements import is_pilot
from hierfeat.store.provenance import provenance
from hierfeat.store.records import FIRST_ERROR, Record, Store
from hierfeat.targets import Labels
from hierfeat.targets.remembered import MomentNotes
from hierfeat.trainers.base import Trainer


def start_worker(threads: int) -> None:
    os.environ.pop("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", None)  # some containers set it
    torch.set_num_threads(threads)
    reuse_freed_memory()


def import_code(cell: Cell) -> None:
    """Import the user's modules, and call nothing in them."""
    _ = torch.Tensor  # a module finds it loaded, whichever worker this is
    if "task" in cell.config:
        function.load(cell.config["task"]["_target_"])
    names = [cell.config[group]["_target_"] for group in GROUPS if group in cell.config]
    if is_built_in(cell.config["trainer"]["_target_"]):
        trainer = instantiate(cell.evaluated()["trainer"])
        trainer.load_libraries()
        code = list(trainer.named_code().values())
    else:
        code = []  # only an instance can name it, so the cell imports it
    for group in (names, code):
        with seeded_import():
            for name in group:
                pkgutil.resolve_name(name)


def has_own_pass(cell: Cell) -> bool:
    """Whether a user's trainer overrides `fit_curve`, and so asks that a curve's cells share."""
    kind = pkgutil.resolve_name(cell.config["trainer"]["_target_"])
    return "task" not in cell.config and not is_built_in(kind.fit_curve.__module__)


def build(cell: Cell, **options: Any) -> tuple[Problem, Trainer]:
    """Instantiate a cell's classes. `options` go to the Problem."""
    for path, digest in cell.files.items():
        _check_unchanged(path, digest)
    config = cell.evaluated()
    parts = {group: instantiate(config[group]) for group in GROUPS if group in config}
    trainer = parts.pop("trainer")
    if "task" in config:
        parts |= {
            "data": _task(cell, config.pop("task"), config.pop("args"), trainer),
            "target": Labels(),
        }
    top = {k: v for k, v in config.items() if k not in (*GROUPS, "choices", "n", REVISION)}
    return Problem(**top, **parts, **options, pilot=cell.pilot, nudge=cell.nudge), trainer


def _task(cell: Cell, named: Mapping[str, Any], args: Mapping[str, Any], trainer: object) -> Task:
    with seeded(IMPORT_SEED):  # an import must leave the caller's generators as they were
        caller = function.load(named["_target_"])
    held, n_test = _held(cell), cell.evaluated()["n_test"]
    rows = {"n": cell.n - held, "held": held, "n_test": n_test, "flat": wants_flat(trainer)}
    return make_task(named["_target_"], caller, args, d=cell.d, seed=cell.seed, **rows)


def _held(cell: Cell) -> int:
    return int(cell.values.get("validation_samples", 0))


def run_cells(cells: Sequence[Cell], store: Store, device: str) -> Iterator[Record]:
    """Yield the records of cells that differ only in n, which is increasing, from one pass."""
    if "task" in cells[0].config and len(cells) > 1:  # its rows depend on n, so none are shared
        for cell in cells:
            yield from run_cells([cell], store, device)
        return
    problem, trainer, ns = prepare(cells, store, resolve_device(device, cells[0]))
    started = time.perf_counter()
    for cell, n, fit in zip(cells, ns, trainer.fit_curve(problem, ns), strict=True):
        if isinstance(trainer, Trainer) and (seen := trainer.samples(n, cell.d)) != n:
            raise InputError(f"the trainer sees {seen} samples, and the cell has {n} for it.")
        yield record_of(cell, n, problem, fit, store, started)
        started = time.perf_counter()
        switch_off_tf32()  # the last cell's code may have switched it on


def prepare(cells: Sequence[Cell], store: Store, device: str) -> tuple[Problem, Trainer, list[int]]:
    """Also return the n that each cell gives its trainer."""
    ns = [cell.n - _held(cell) for cell in cells]
    checkpoints = {n: store.checkpoint_path(cell.id) for n, cell in zip(ns, cells, strict=True)}
    options = {"device": device, "checkpoint_path": checkpoints.__getitem__}
    problem, trainer = build(cells[0], **options, moment_notes=_moment_notes(cells[0], store))
    if not cells[0].files:  # as when `verify` runs it again
        _check_rows(problem, cells[0].config)
    if isinstance(trainer, Trainer):
        trainer.import_code(problem)
    switch_off_tf32()
    return problem, trainer, ns


def record_of(
    cell: Cell, n: int, problem: Problem, fit: Fit, store: Store, started: float
) -> Record:
    """Test a fit, and keep what the cell asks for."""
    if n < cell.n and fit.model is not None:
        fit = replace(fit, validation=problem.validation_set(fit.function).take(cell.n - n))
    metrics, on_gpu = _test(problem, fit), problem.device == "cuda"
    kept.keep(store, cell, weights=fit.state() if cell.keep else {}, history=fit.history)
    name = torch.cuda.get_device_name() if on_gpu else "cpu"
    return Record(
        id=cell.id,
        config=cell.config,
        metrics=metrics,
        tuned={key: _plain(value) for key, value in fit.tuned.items()} | cell.values,
        predicted=fit.predicted,
        seconds=time.perf_counter() - started,
        memory_mb=(torch.cuda.max_memory_allocated() if on_gpu else peak_memory()) / 1e6,
        provenance=provenance(name, torch.get_num_threads()) | _first_error(fit),
    )


def _first_error(fit: Fit) -> dict[str, float]:
    errors = fit.history.get("validation_mse", ())
    return {FIRST_ERROR: float(errors[0])} if len(errors) and math.isfinite(errors[0]) else {}


def _moment_notes(cell: Cell, store: Store) -> MomentNotes:
    identity = [cell.d, cell.config.get("target"), cell.config.get("data"), cell.aliases]
    return MomentNotes(store.path / "summaries" / "moments", json.dumps(identity, sort_keys=True))


def _test(problem: Problem, fit: Fit) -> dict[str, float]:
    """Only a model can draw at random, and seeding takes longer than a small cell without one."""
    with nullcontext() if fit.model is None else seeded(problem.global_seed("test")):
        return evaluate(problem, fit)


def _check_rows(problem: Problem, config: Mapping[str, Any]) -> None:
    """Check the data file of a stored cell, which has no `Cell.files`."""
    if type(data := problem.data) is File:
        _ = data.examples  # which says if it can't be read
        _check_unchanged(data.files[0], config["data"][SOURCE_KEY])


def _check_unchanged(path: str, digests: str) -> None:
    """`digests` holds the file's digest, or the start of it that is part of a cell's ID."""
    if file_digest(path)[:12] not in digests:
        raise InputError(
            f"{path} has changed since this cell was planned.\nPut it back, or sweep again."
        )


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor | np.generic) else value


_gpus, _warn_once = cache(visible_gpus), cache(log.warning)


def resolve_device(device: str, cell: Cell) -> str:
    if device == "auto":
        found = not is_job_without_gpus() and torch.cuda.is_available()
        if not found and _gpus():
            _warn_once("torch finds none of this machine's GPUs, so cells run on the CPU.")
        device = "cuda" if found and not cell.cpu_only else "cpu"
    if device != "cuda":
        check_device(device)
        return device
    start_device(torch)
    torch.cuda.reset_peak_memory_stats()
    if cell.memory > (memory := torch.cuda.get_device_properties(0).total_memory):
        raise TrainingError(f"the cell needs more than this GPU's {memory / 1e9:.0f} GB.")
    return device


def restore(
    record: Record, weights: Mapping[str, np.ndarray]
) -> tuple[Map, Callable[[], dict[str, float]]]:
    """Return the model that these weights describe, and a function that tests it again."""
    formulas = [k for k, v in record.settings().items() if isinstance(v, str) and is_arithmetic(v)]
    values = {
        key: record.tuned[key] for key in (*formulas, "validation_samples") if key in record.tuned
    }
    pilot = is_pilot(record.config["seed"], record.pilot)
    problem, trainer = build(Cell(record.config, values=values, pilot=pilot))
    named = trainer.named_code() if isinstance(trainer, Trainer) else {}
    for name in named.values():
        root = name.rpartition(".")[0]
        found = {} if is_library(name) else find_modules(root)
        if root in found and found[root][1][:12] not in record.config["trainer"][SOURCE_KEY]:
            log.warning(
                f"{found[root][0]} has been edited since this run, and is used as it is now."
            )
    fit = trainer.restore(problem, {name: torch.from_numpy(a) for name, a in weights.items()})

    def model(x: Any) -> Tensor:
        assert fit.model is not None
        with torch.no_grad():
            if task := problem.task:
                return task.labels(in_blocks(fit.model, problem.inputs(task.inputs(np.asarray(x)))))
            return in_blocks(fit.model, problem.tensor(x))

    def test() -> dict[str, float]:
        _check_rows(problem, record.config)
        return _test(problem, fit)

    return model, test
