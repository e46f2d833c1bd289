"""Whether this release has corrected the result of a stored cell."""

from hierfeat.cells.cell import REVISION, Cell
from hierfeat.cells.experiments.learning import build
from hierfeat.data import File
from hierfeat.errors import InputError
from hierfeat.store.records import Record
from hierfeat.trainers.base import Trainer


def is_corrected(record: Record) -> bool:
    """As far as its trainer and data file say, without trying out a user's model."""
    if "trainer" not in record.config or "task" in record.config:
        return False
    formulas = (key for key, value in record.settings().items() if isinstance(value, str))
    cell = Cell(record.config, values={x: record.tuned[x] for x in formulas if x in record.tuned})
    try:
        problem, trainer = build(cell)
        setup = problem.setup(cell.n - record.tuned.get("validation_samples", 0))
        revision = trainer.revision(setup) if isinstance(trainer, Trainer) else 0
        revision += problem.data.revision(cell.seed) if isinstance(problem.data, File) else 0
    except (InputError, ImportError, AttributeError):  # a user's class or file is not at hand
        return False
    return bool(revision > record.config.get(REVISION, 0))
