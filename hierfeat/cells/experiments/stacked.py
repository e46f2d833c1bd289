"""A trainer's cells as the members of a stack.

Each is made ready and tested on the CPU, in a process of its own if it has a user's code. Only its
training is done in company, on any device.
"""

import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import replace
from typing import Any

import torch

from hierfeat.cells.cell import Cell
from hierfeat.cells.experiments import learning
from hierfeat.cells.host.torch_defaults import switch_off_tf32
from hierfeat.numerics.devices import scipy_pool
from hierfeat.numerics.streams import BLOCK
from hierfeat.store.records import Record, Store
from hierfeat.trainers.stacking.company import Company, Trained
from hierfeat.trainers.stacking.layout import CannotStackError
from hierfeat.trainers.stacking.member import Member
from hierfeat.trainers.stacking.stack import Seat
from hierfeat.trainers.stacking.template import Template
from hierfeat.trainers.stages.descent import DescentTrainer
from hierfeat.trainers.stages.training_run import TrainingRun

Ended = tuple[Trained, str]  # with the name of the device


def load_libraries() -> None:
    """Load what each member's fork would otherwise load again to test its network."""
    scipy_pool()


def enter(cell: Cell, store: Store) -> tuple[Seat, Callable[[Ended], Record]]:
    """Return what its stack needs, and the function that makes its record afterwards."""
    problem, trainer, (n,) = learning.prepare([cell], store, "cpu")
    assert isinstance(trainer, DescentTrainer)
    started = time.perf_counter()
    run = TrainingRun(trainer, problem, n)
    course = run.course
    rows = torch.as_tensor(course.epochs.batches(0, 1)[0])
    batch = course.x[rows], course.y[rows]
    member = Member.of(run.network, run.stepper, run.objective, batch, course.held_x[:BLOCK])
    for name in ("x", "y", "held_x", "held_y") if cell.modules else ():
        setattr(course, name, getattr(course, name).clone())  # a view is pickled with all it is of
    seconds = time.perf_counter() - started

    def finish(ended: Ended) -> Record:
        trained, device = ended
        if trained.error:
            raise trained.error
        began = time.perf_counter() - seconds - trained.seconds
        record = learning.record_of(cell, n, problem, run.result(trained.progress), store, began)
        return replace(record, provenance=record.provenance | {"device": device})

    return Seat(member, course), finish


def train(
    cell: Cell, store: Store, device: str
) -> Generator[dict[str, Ended | str], Mapping[str, Any], None]:
    """It is sent the seats of new members, by their IDs, and yields those that have ended.

    A reason stands for one that must be trained alone. `cell` is any of them.
    """
    problem, trainer, _ = learning.prepare([cell], store, learning.resolve_device(device, cell))
    assert isinstance(trainer, DescentTrainer)
    company = Company(Template(trainer.start(problem), trainer.objective(problem), problem.device))
    name = torch.cuda.get_device_name() if problem.device == "cuda" else "cpu"
    ended: dict[str, Ended | str] = {}
    while True:
        seats, ended = (yield ended), {}
        switch_off_tf32()
        for key, seat in seats.items():
            try:
                company.add(key, seat)
            except CannotStackError as obstacle:
                ended[key] = str(obstacle)
        ended = ended or {key: (trained, name) for key, trained in company.train().items()}
