"""Give a trainer the rows of a user's task, in the place of `target` and `data`."""

from collections.abc import Mapping
from typing import Any

from hierfeat.cells.experiments.calling import Caller
from hierfeat.cells.experiments.function_cells import Function
from hierfeat.cells.host.generators import seeded
from hierfeat.data import Task
from hierfeat.errors import InputError
from hierfeat.numerics.streams import random_stream
from hierfeat.trainers.stages.own_model import OwnModelTrainer

TRIAL_SAMPLES, TRIAL_TESTS = 16, 1024


def make_task(
    name: str, caller: Caller, args: Mapping[str, Any], *, d: int, seed: int, **others: Any
) -> Task:
    """`others` are the task's numbers of rows, and `flat`."""

    def call(rows: int) -> Any:
        supplied = {"d": d, "n": rows, "seed": seed, "device": "cpu", "checkpoint_path": None}
        with seeded(int(random_stream(seed, "global task").integers(2**32))):
            return caller.bind(args, supplied)()

    return Task(name=name, args=dict(args), call=call, d=d, seed=seed, **others)


def wants_flat(trainer: object) -> bool:
    return not (isinstance(trainer, OwnModelTrainer) and trainer.model)


def try_task(function: Function, args: Mapping[str, Any], d: int, n_test: int, flat: bool) -> Task:
    """Call it for a few rows, so that its mistakes show before a model can be blamed for them."""
    if "n" not in function.supplied:
        raise InputError(
            f"task={function.name} has no parameter n.\n"
            "Give it the parameters d, n and seed, and return n rows of inputs and labels."
        )
    rows = {"n": TRIAL_SAMPLES, "held": 0, "n_test": min(n_test, TRIAL_TESTS)}
    task = make_task(function.name, function, args, d=d, seed=0, flat=flat, **rows)
    _ = task.coding
    return task
