"""A bounded pool of workers, in which one that dies costs only the cell that it was running."""

import contextlib
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from io import FileIO
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from hierfeat.cells.host.machine import BASE_MEMORY
from hierfeat.sweeps.execution.assignment import SPENT, UNSETTLED, Message
from hierfeat.sweeps.execution.forking import cause_of_death
from hierfeat.sweeps.execution.isolation import code_of
from hierfeat.sweeps.execution.worker import serve
from hierfeat.sweeps.planning.stacks import Task
from hierfeat.sweeps.tracking.launch import Launch

TICK_SECONDS, IDLE_TICK_SECONDS = 0.25, 0.05
MOST_RESTING = 3  # for each that works


@dataclass
class Worker:
    process: BaseProcess
    connection: Connection  # it is sent a task's number, and answers when it needs attention
    events: FileIO  # read only then and at ticks, so that quick cells don't wait for the job
    code: list[str]  # of the cells that it can run
    task: Task | None = None
    left: set[str] = field(default_factory=set)  # the task's cells that it has yet to settle
    last_event: str = ""
    last_cell: str = ""
    spent: bool = False  # it will end of its own accord, and is sent nothing more
    unread: bytes = b""  # the start of a line of events


class Supply(NamedTuple):
    """Further tasks, for as long as the pool's generator is kept going."""

    take: Callable[[], list[Task]]
    tell: Callable[[list[Message], int], None]  # what has happened, and how many workers are free
    connection: Connection  # which is ready when there may be some to take


def run_pool(
    launch: Launch,
    tasks: Sequence[Task],
    gpus: Sequence[str | None],
    threads: int,
    memory: float,
    supply: Supply | None = None,
) -> Generator[list[Message], None, None]:
    """Run the tasks on a worker for each entry of `gpus`, as many at once as fit in `memory`.

    Yields what has happened, several times a second. Closing the generator kills the workers.
    """
    queue = deque(tasks)
    numbers = {id(task): number for number, task in enumerate(tasks)}
    workers: dict[int, Worker] = {}
    # A supply may go to and fro between codes, and a new worker would import torch each time.
    resting: list[Worker] = []
    messages: list[Message] = []
    try:
        while supply or queue or any(worker.task for worker in workers.values()):
            queue += supply.take() if supply else ()
            for slot, gpu in enumerate(gpus):
                if slot in workers and (workers[slot].task or workers[slot].spent):
                    continue
                busy = [worker.task.memory for worker in workers.values() if worker.task]
                needed = sum(busy) + BASE_MEMORY * len({*workers, slot})
                if not queue or (busy and needed + queue[0].memory > memory):
                    break
                task = queue.popleft()
                code = code_of(task.curves[0].cells[0])
                if supply and slot in workers and workers[slot].code != code:
                    resting.append(workers.pop(slot))
                if slot not in workers:
                    workers[slot] = _wake(resting, code) or _start(
                        launch, tasks, threads, gpu, code
                    )
                room = (memory - needed - task.memory) // BASE_MEMORY
                # On a GPU, one that rests would keep its memory there from the others.
                while len(resting) > (0 if gpu else max(0, min(room, MOST_RESTING * len(gpus)))):
                    _dismiss(resting.pop(0))
                worker = workers[slot]
                worker.task, worker.left = task, set(task.assigned)
                with contextlib.suppress(OSError):  # it has died, which is noticed below
                    worker.connection.send(numbers.get(id(task), task))
            yield messages
            connections, pause = [worker.connection for worker in workers.values()], TICK_SECONDS
            if supply:
                free = len(gpus) - len(queue) - sum(bool(x.task) for x in workers.values())
                supply.tell(messages, max(free, 0))
                connections.append(supply.connection)
                pause = IDLE_TICK_SECONDS if free > 0 else pause
            ready = wait(connections, pause)
            messages = []
            for slot, worker in list(workers.items()):
                alive = worker.process.is_alive()
                if worker.connection in ready:
                    with contextlib.suppress(EOFError, OSError):
                        worker.connection.recv_bytes()
                messages += _receive(worker)
                if not alive:
                    del workers[slot]
                    messages += _handle_dead_worker(worker, queue)
        yield messages
    finally:
        for worker in (*workers.values(), *resting):
            _kill(worker)
        for worker in (*workers.values(), *resting):
            wait([worker.process.sentinel], 5)  # which its forks hold too
            worker.process.join()


def _wake(resting: list[Worker], code: list[str]) -> Worker | None:
    for worker in resting:
        if worker.code == code and worker.process.is_alive():
            resting.remove(worker)
            return worker
    return None


def _start(
    launch: Launch, tasks: Sequence[Task], threads: int, gpu: str | None, code: list[str]
) -> Worker:
    # Forking is safe here: a job has computed nothing, so no library has work on a thread.
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    reading, writing = os.pipe()
    process = context.Process(target=serve, args=(theirs, writing, launch, tasks, threads, gpu))
    process.start()
    with contextlib.suppress(OSError):  # the worker does the same, whichever of us is first
        os.setpgid(process.pid or 0, process.pid or 0)
    theirs.close()
    os.close(writing)
    os.set_blocking(reading, False)
    return Worker(process, ours, open(reading, "rb", buffering=0), code)


def _kill(worker: Worker) -> None:
    """End a worker, and every process that its cells have started."""
    worker.process.kill()
    with contextlib.suppress(OSError):
        os.killpg(worker.process.pid or 0, signal.SIGKILL)


def _dismiss(worker: Worker) -> None:
    _kill(worker)
    worker.connection.close()
    worker.events.close()


def _receive(worker: Worker) -> list[Message]:
    *lines, worker.unread = (worker.unread + (worker.events.read() or b"")).split(b"\n")
    messages = [Message(*line.decode().split(" ", 2)) for line in lines]
    for worker.last_event, worker.last_cell, _ in (m for m in messages if m.cell):
        if worker.last_event not in UNSETTLED:
            worker.left.discard(worker.last_cell)
    worker.spent |= any(message.event == SPENT for message in messages)
    if not worker.left:
        worker.task = None
    return messages


def _handle_dead_worker(worker: Worker, queue: deque[Task]) -> list[Message]:
    """Put the rest of its task back. Give up the cell that it was running, unless in a stack."""
    _dismiss(worker)
    if worker.task is None:
        return []
    rest = worker.task.only(worker.left)
    if worker.spent and (rest.stack or worker.last_event != "running"):
        queue.appendleft(rest)
        return []
    if rest.stack:
        queue.extendleft(reversed(rest.halved()))
        return [Message("waiting", cell_id) for cell_id in worker.left]
    cell_id = worker.last_cell if worker.last_event == "running" else rest.curves[0].work[0].id
    if left := worker.left - {cell_id}:
        queue.appendleft(rest.only(left))
    return [Message("lost", cell_id, cause_of_death(worker.process.exitcode or 0))]
