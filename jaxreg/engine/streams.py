"""Independent pieces of work side by side, on a CPU's cores.

XLA splits each operation among the cores, and on small ones they mostly wait for each other. A core
with a whole piece to itself never waits, and keeps its chunk of rows in its own cache.
"""

import collections
import contextvars
import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TypeVar

import jax
import numpy as np

CORES = os.cpu_count() or 1
_LEAST_BYTES = 1 << 24
"""A thread's share of an array must be this large to repay starting the thread."""
_abandoned = contextvars.ContextVar("abandoned", default=threading.Event())  # noqa: B039

Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(
    work: Callable[[Item], Result], items: Iterable[Item], streams: int
) -> Generator[Result, None, None]:
    """`map` in that many threads, with 64-bit types enabled. Few results are held at once."""
    if streams == 1:
        yield from map(work, items)
        return
    abandoned = threading.Event()

    def run(item: Item) -> Result:
        _abandoned.set(abandoned)
        checkpoint()
        with jax.enable_x64(True):
            return work(item)

    started: collections.deque[Future[Result]] = collections.deque()
    with ThreadPoolExecutor(streams, "jaxreg") as pool:
        try:
            for item in items:
                started.append(pool.submit(contextvars.copy_context().run, run, item))
                if len(started) > streams:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()
        finally:
            abandoned.set()


def checkpoint() -> None:
    """Ends a long piece of work once its caller has failed or been interrupted."""
    if _abandoned.get().is_set():
        raise CancelledError


def by_rows(work: Callable[[slice], Result], array: np.ndarray) -> list[Result]:
    """Apply NumPy work to stretches of an array's first axis, one for each core that it repays."""
    streams = max(min(CORES, 8, len(array), array.nbytes // _LEAST_BYTES), 1)
    edges = [len(array) * i // streams for i in range(streams + 1)]
    return list(side_by_side(work, map(slice, edges, edges[1:]), streams))
