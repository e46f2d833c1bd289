"""One job of a measurement. It is a sweep's job, but for a steward that chooses its curves.

The job must load no library before it forks its workers, so the steward has a process of its own.
"""

import contextlib
from collections.abc import Iterator
from functools import partial

from hierfeat.errors import StoreError
from hierfeat.measuring.bulletin import Bulletin
from hierfeat.messages import NOTE, log
from hierfeat.sweeps.execution import job
from hierfeat.sweeps.execution.feeding import Exchange, Feed, Parting
from hierfeat.sweeps.tracking.journal import append_event
from hierfeat.sweeps.tracking.launch import Launch, Process


def main() -> None:
    job.main(_feed)


@contextlib.contextmanager
def _feed(launch: Launch, index: int, slots: int) -> Iterator[Feed]:
    feed = Feed(partial(_exchange, launch, index, slots, Process.current()))
    try:
        yield feed
    finally:
        feed.close()
        with contextlib.suppress(StoreError):  # the others will notice its silence
            append_event(launch.path / "board" / f"{index}.jsonl", "leave")


def _exchange(launch: Launch, index: int, slots: int, process: Process) -> Exchange:
    if Bulletin(launch).ended:
        return lambda messages, free: Parting(None)
    from hierfeat.measuring.steward import Steward

    log.setLevel(NOTE)
    return Steward(launch, index, slots, process).exchange
