"""Whole cells that a worker trains as a stack, against a plain torch loop for each network.

    python benchmarks/stacks.py [device=cuda]

A cell draws its data, takes 2,000 steps with 20 validations, is tested and writes its record. The
plain loop draws, steps and tests. Times are the processor's, with that of the forks, or the wall's
on a GPU. Each is taken in a new process, after a short run that loads the libraries.
"""

import contextlib
import multiprocessing
import os
import pkgutil
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
import stacked_models
import torch
from timing import chosen_device, one_thread
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from hierfeat.cells.cell import Cell
from hierfeat.cells.code.modules import save_modules
from hierfeat.cells.config.composer import Composer
from hierfeat.cells.config.overrides import parse_overrides
from hierfeat.cells.experiments import learning
from hierfeat.cells.host.process import extend_import_path
from hierfeat.store.records import STACKED, Store
from hierfeat.sweeps.execution.assignment import Assignment
from hierfeat.sweeps.execution.isolation import Isolation
from hierfeat.sweeps.execution.stacking import Stacking
from hierfeat.sweeps.execution.worker import limit_threads
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.planning.stacks import stack_size

D, N, N_TEST, STEPS = 32, 4096, 16384, 2000
PARITY = f"trainer=end_to_end target=staircase target.link=z1*z2*z3 data=hypercube d={D} n={N}"
LIBRARIES = ["torch._dynamo", "scipy.linalg", "hierfeat.cells.experiments.stacked"]
LIBRARIES += [Composer.__module__, limit_threads.__module__]
WORKERS = multiprocessing.get_context("forkserver")


@dataclass(frozen=True)
class Network:
    name: str
    batch: int
    widths: tuple[int, ...] = ()  # of the built-in network
    model: str = ""  # or else a user's
    rounds: int = 3
    sizes: tuple[int | str, ...] = ("auto", 8)  # as `cluster.stack`

    def module(self) -> nn.Module:
        if self.model:
            return pkgutil.resolve_name(self.model)(D)
        return stacked_models.layers(D, *self.widths)

    def cells(self, count: int, steps: int = STEPS) -> list[Cell]:
        """Each has its own seed and rate, and too much patience to end early."""
        keys = f"{PARITY} trainer.batch_size={self.batch} trainer.max_steps={steps}".split()
        keys += [f"trainer.model={self.model}"] if self.model else []
        keys += ["network=two_layer"] if len(self.widths) == 1 else []
        keys += [f"network.m{i}={width}" for i, width in enumerate(self.widths, start=1)]
        point = {key: value for key, (value,) in parse_overrides(keys).items()}
        point |= {"n_test": N_TEST, "trainer.patience": STEPS}
        own = ({"seed": i, "trainer.lr": 1e-3 * 10 ** (i / count)} for i in range(count))
        return list(Composer().cells([point | each for each in own]))


NETWORKS = [
    Network("Two layers, width 64", 32, (64,)),
    Network("Two layers, width 256", 128, (256,)),
    Network("Three layers, 128 and 128", 64, (128, 128)),
    Network("Two layers, width 64, as a module", 32, model="stacked_models.two_layers", rounds=1),
    Network("Self-attention, width 16", 64, model="stacked_models.SelfAttention", rounds=1),
    Network("The example's attention", 64, (), "examples.attention.Attention", 1, ("auto",)),
]


def clock(device: str) -> float:
    if device == "cuda":
        return time.perf_counter()
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def plain_cell(network: Network, device: str, steps: int) -> float:
    """Return its test error."""

    def draw(count: int) -> tuple[torch.Tensor, torch.Tensor]:
        x = 2.0 * torch.randint(2, (count, D), device=device) - 1
        return x, x[:, :3].prod(1)

    (x, y), module = draw(N), network.module().to(device)
    optimizer = torch.optim.AdamW(module.parameters(), lr=3e-3, fused=True)
    for batch in torch.randint(N, (steps, network.batch), device=device):
        optimizer.zero_grad()
        nn.functional.mse_loss(module(x[batch])[:, 0], y[batch]).backward()
        optimizer.step()
    x, y = draw(N_TEST)
    with torch.no_grad():
        return nn.functional.mse_loss(module(x)[:, 0], y).item()


def plain_seconds(network: Network, device: str) -> float:
    learning.start_worker(1)
    plain_cell(network, device, 10)
    started = clock(device)
    plain_cell(network, device, STEPS)
    return clock(device) - started


def stacked_seconds(first: Sequence[Cell], cells: Sequence[Cell], device: str) -> float:
    """The time for each of the cells. `first` are not timed."""
    learning.start_worker(1)
    with tempfile.TemporaryDirectory() as folder:
        isolation = Isolation(store := Store(Path(folder)), device, enabled=True)
        save_modules(store, cells)
        for stack in (first, cells):
            started = clock(device)
            work = [Assignment(Curve([x], assigned=frozenset([x.id])), store) for x in stack]
            for _ in Stacking(work, len(stack), isolation, rivals=[]).run():
                pass
        seconds = clock(device) - started
        for cell in cells:
            assert (record := store.result(cell)) and record.provenance[STACKED]
            assert record.tuned["steps"] == cell.config["trainer"]["max_steps"]
    return seconds / len(cells)


def apart(function: Callable[..., float], *arguments: object) -> float:
    with ProcessPoolExecutor(1, WORKERS) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory(cells: Sequence[Cell], device: str) -> float:
    """The host's bytes in a worker and its forks. Pages that they share are counted once."""
    with ProcessPoolExecutor(1, WORKERS) as pool:
        worker, peak = psutil.Process(pool.submit(os.getpid).result()), 0
        running = pool.submit(stacked_seconds, [], cells, device)
        while wait([running], timeout=0.1).not_done:
            with contextlib.suppress(psutil.Error):  # a fork has just ended
                family = (worker, *worker.children(recursive=True))
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
        running.result()
    return peak


def product_seconds(network: Network, device: str) -> float:
    """The products of a cell's steps, at the rate of a large square one."""
    with FlopCounterMode(display=False) as counter:
        network.module()(torch.ones(network.batch, D)).sum().backward()
    size = 4096 if device == "cuda" else 512
    square = torch.ones(size, size, device=device)
    times = []
    for _ in range(20):
        started = clock(device)
        (square @ square)[0, 0].item()
        times.append(clock(device) - started)
    return STEPS * counter.get_total_flops() * min(times) / (2 * size**3)


def compare(network: Network, device: str) -> None:
    first = network.cells(2, steps=10)
    count = partial(stack_size, first[0], on_gpu=device == "cuda")
    stacks = {size: network.cells(count(size)) for size in network.sizes}
    plain, times = [], {size: [] for size in stacks}
    for _ in range(network.rounds):
        for size, cells in stacks.items():
            plain.append(apart(plain_seconds, network, device))
            times[size].append(apart(stacked_seconds, first, cells, device))
    loop, products = statistics.median(plain), product_seconds(network, device)
    print(f"{network.name}, batch {network.batch}: a plain loop takes {loop:.2f} s")
    for size, each in times.items():
        seconds = statistics.median(each)
        print(
            f"  cluster.stack={size}, {len(stacks[size])} cells: {seconds:.3f} s each, a gain "
            f"of {loop / seconds:.1f}, and {seconds / products:.1f} times its products",
            flush=True,
        )


def main() -> None:
    limit_threads(1)
    os.environ.update(HIERFEAT_COMMIT="", HIERFEAT_CHANGES="")  # a job spares its workers git
    extend_import_path([str(Path(__file__).parents[1])])  # for the examples
    WORKERS.set_forkserver_preload(LIBRARIES)
    with one_thread():
        device = chosen_device()
        for network in NETWORKS:
            compare(network, device)
        for network in (NETWORKS[1], NETWORKS[3]):
            sizes = (8, 16, 32)
            peaks = [peak_memory(network.cells(size, steps=200), device) / 1e6 for size in sizes]
            found = ", ".join(f"{a:.0f} MB at {b}" for a, b in zip(peaks, sizes, strict=True))
            print(f"{network.name}: a peak of {found}", flush=True)


if __name__ == "__main__":
    main()
