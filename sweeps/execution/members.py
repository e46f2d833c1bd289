"""The two ends of a stack, a member and its trainer, as generators that can run in a fork."""

import importlib
import pickle
from collections.abc import Callable, Generator
from contextlib import nullcontext
from functools import partial
from types import ModuleType
from typing import Any

from hierfeat.cells import experiments
from hierfeat.cells.cell import Cell
from hierfeat.cells.experiments.seeding import seeded_cell
from hierfeat.errors import StoreError, one_line
from hierfeat.store.loaded import watch
from hierfeat.store.records import Store
from hierfeat.sweeps.execution.runner import keeping_all, stored_outcome

Dialogue = Generator[Any, Any, None]
Kind = Callable[[Cell, Store, str], Dialogue]


class Parcel:
    """It passes through a worker unopened, as a worker that forks must not compute."""

    def __init__(self, content: Any) -> None:
        self._content, self._pickled = content, b""

    def __getstate__(self) -> dict[str, Any]:
        return {"_content": None, "_pickled": self._pickled or pickle.dumps(self._content)}

    def open(self) -> Any:
        return pickle.loads(self._pickled) if self._pickled else self._content


def stacked() -> ModuleType:
    """It imports torch."""
    return importlib.import_module(f"{experiments.__name__}.stacked")


def member(cell: Cell, store: Store, device: str) -> Dialogue:
    """Yield the cell's seat, or why it must run alone. Sent how it ended, yield its outcome."""
    cell, loaded = keeping_all(cell, store), watch(cell, store.path)
    loaded.start(cell)
    with seeded_cell(cell) if cell.modules else nullcontext():
        try:
            seat, finish = stacked().enter(cell, store)
        except StoreError:
            raise
        except (Exception, SystemExit) as error:  # if it is the cell's fault, alone it will say so
            print(f"{cell} is trained alone: {one_line(error)}")
            yield str(error) if isinstance(error, stacked().CannotStackError) else ""
            return
        ended = (yield Parcel(seat)).open()
        yield stored_outcome(
            cell, store, device, loaded, partial(finish, ended), in_stack=ended[0].seconds
        )


def trainer(cell: Cell, store: Store, device: str) -> Dialogue:
    """As `stacked.train`, with parcels. Where the whole stack fails, it yields the reason."""
    try:
        with seeded_cell(cell) if cell.modules else nullcontext():
            training = stacked().train(cell, store, device)
            ended = next(training)
        while True:
            parcels = yield {
                key: each if isinstance(each, str) else Parcel(each) for key, each in ended.items()
            }
            ended = training.send({key: parcel.open() for key, parcel in parcels.items()})
    except StoreError:
        raise
    except (Exception, SystemExit) as error:
        reason = one_line(error)
    yield reason
