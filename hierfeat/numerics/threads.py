"""Blocks of work side by side on a CPU, each on one thread.

A block is many short operations. Sharing out each of them leaves threads waiting on one another,
and the pools of torch and BLAS can't take turns. Sharing out whole blocks avoids both.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.numerics.devices import scipy_threads, torch_is_fastest

Item = TypeVar("Item")
Result = TypeVar("Result")
_thread = threading.local()


def side_by_side(
    work: Callable[[Item], Result], items: Iterable[Item], collect: Callable[[Result], object]
) -> None:
    """Call `collect(work(item))` for each item, with `work` on as many threads as torch has.

    The calling thread makes the items and collects the results, in order. So a sum is the same
    to the bit however the threads were scheduled.
    """
    threads = torch.get_num_threads()
    inference, gradients = torch.is_inference_mode_enabled(), torch.is_grad_enabled()

    def task(item: Item) -> Result:
        _thread.in_block = True
        try:
            with torch.inference_mode(inference), torch.set_grad_enabled(gradients):  # per thread
                return work(item)
        finally:
            _thread.in_block = False

    if threads == 1:
        with scipy_threads(0):
            return in_turn(task, items, collect)
    pending: deque[Future[Result]] = deque()
    torch.set_num_threads(1)
    try:
        with scipy_threads(0), ThreadPoolExecutor(threads, "", torch.set_num_threads, (1,)) as pool:
            for item in items:
                pending.append(pool.submit(task, item))
                if len(pending) > 2 * threads:
                    collect(pending.popleft().result())
            while pending:
                collect(pending.popleft().result())
    finally:
        torch.set_num_threads(threads)


def in_turn(
    work: Callable[[Item], Result], items: Iterable[Item], collect: Callable[[Result], object]
) -> None:
    """The same, one item after another."""
    for item in items:
        collect(work(item))


def large_product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b. Within a block that has a thread to itself, numpy's can be a third faster."""
    plain = not (a.is_cuda or a.requires_grad or b.requires_grad)
    if not (plain and getattr(_thread, "in_block", False)) or torch_is_fastest():
        return a @ b
    with np.errstate(all="ignore"):  # as in torch, an overflow shows in the result
        return torch.from_numpy(a.numpy() @ b.numpy())


def thin_product(few: Tensor, many: Tensor) -> Tensor:
    """few @ manyᵀ, for long rows. On one of Intel's cores its transpose is a fifth faster."""
    turned = torch_is_fastest() and torch.get_num_threads() == 1
    return (many @ few.T).T if turned else few @ many.T


def small_products(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """`torch.bmm`. On one of AMD's cores with AVX-512, numpy's takes half of the time."""
    if a.is_cuda or torch.get_num_threads() > 1 or torch_is_fastest():
        # It is quick only into a contiguous array.
        return torch.bmm(a, b) if out is None else out.copy_(torch.bmm(a, b))
    out = a.new_empty(*a.shape[:2], b.shape[2]) if out is None else out
    with np.errstate(all="ignore"):
        np.matmul(a.numpy(), b.numpy(), out=out.numpy())
    return out
