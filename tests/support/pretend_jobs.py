"""A measurement's job in the test's own process: the real steward, and pretend workers."""

import contextvars
from dataclasses import asdict

from hierfeat.measuring import order
from hierfeat.measuring.steward import Steward
from hierfeat.store.records import Failure, Record
from hierfeat.sweeps.backends import local
from hierfeat.sweeps.execution.assignment import Message
from hierfeat.sweeps.execution.feeding import Parting
from hierfeat.sweeps.tracking.journal import append_event
from hierfeat.sweeps.tracking.launch import Process


def pretend_jobs(monkeypatch, outcome):
    """`outcome` gives a cell's Record or Failure, why its worker dies, or None to hang."""

    def work(curve, store):
        results = {x.id: r.numbers() for x in curve.cells if (r := store.record(x.id))}
        for cell in curve.work:
            if cell not in curve.needed(results):
                yield Message("skipped", cell.id)
            elif isinstance(found := store.record(cell.id) or outcome(cell), Record):
                store.write(found)
                results[cell.id] = found.numbers()
                yield Message("done", cell.id)
            elif isinstance(found, Failure):
                store.write(found)
                yield Message("failed", cell.id, found.cause)
            elif found:
                yield Message("lost", cell.id, found)

    def run(launch):
        path, messages = launch.journal_path(0), []
        append_event(path, "start", process=asdict(Process.current()), slurm_id=None)
        try:
            steward = Steward(launch, 0, 1, Process.current())
            while not isinstance(curves := steward.exchange(messages, 1), Parting):
                if launch.halted():
                    break
                messages = [x for curve in curves for x in work(curve, launch.store)]
                for event, cell, cause in messages:
                    append_event(path, event, cell=cell, cause=cause, kind="", retry=True)
        finally:
            append_event(path, "end", reason=None)

    monkeypatch.setattr(local, "job_command", lambda *_: [])
    monkeypatch.setattr(local, "_started", lambda x, _: contextvars.copy_context().run(run, x))
    monkeypatch.setattr(order, "use_saved_modules", lambda *_: None)
