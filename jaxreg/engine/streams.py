"""Independent pieces of work side by side, on a CPU's cores.

XLA splits each operation among the cores, and on small ones they mostly wait for each other. A core
with a whole piece to itself never waits, and keeps its chunk of rows in its own cache.
"""

import collections
import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

_MOST_STREAMS = 8
"""Each reads all of X, so more would wait for memory."""
_SETTINGS: tuple[Any, ...] = (
    jax.enable_x64,
    jax.default_device,
    jax.debug_nans,
    jax.debug_infs,
    jax.numpy_dtype_promotion,
    jax.numpy_rank_promotion,
    jax.transfer_guard_device_to_host,
    jax.transfer_guard_host_to_device,
)
"""JAX keeps these for each thread."""
_LEAST_BYTES = 1 << 24
"""A thread's share of an array must be this large to repay starting the thread."""
_abandoned = contextvars.ContextVar("abandoned", default=threading.Event())  # noqa: B039

Item = TypeVar("Item")
Result = TypeVar("Result")


def own_cores() -> int:
    """How many cores this call has to itself.

    A caller in another thread may be one of many, and may outlive the main thread, after which
    Python starts no more.
    """
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():
        return 1
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def without_blas_threads() -> contextlib.AbstractContextManager:
    """BLAS's threads spin after their work, and starve XLA's. JAX 0.10's LAPACK uses them too.

    The limit holds for the whole process, so only the main thread sets and restores it.
    """
    return _blas().limit(limits=1) if own_cores() > 1 else contextlib.nullcontext()


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def streams_for(wanted: int, cores: int) -> int:
    return max(min(wanted, cores, _MOST_STREAMS), 1)


def side_by_side(
    work: Callable[[Item], Result], items: Iterable[Item], streams: int
) -> Generator[Result, None, None]:
    """`map` in that many threads, under the caller's settings. Few results are held at once."""
    if streams == 1:
        yield from map(work, items)
        return
    abandoned, values = threading.Event(), [setting.value for setting in _SETTINGS]

    def run(item: Item) -> Result:
        _abandoned.set(abandoned)
        checkpoint()
        with contextlib.ExitStack() as stack:
            for setting, value in zip(_SETTINGS, values, strict=True):
                stack.enter_context(setting(value))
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


def host_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left·right, with a share of the rows for each core that it repays."""
    product = np.empty((len(left), right.shape[1]), left.dtype)

    def fill(rows: slice) -> None:
        np.matmul(left[rows], right, out=product[rows])

    with without_blas_threads():
        by_rows(fill, left, left.shape[0] * right.size // 2)
    return product


def by_rows(work: Callable[[slice], Result], array: np.ndarray, effort: int = 0) -> list[Result]:
    """Apply NumPy work to stretches of an array's first axis, one for each core that it repays.

    `effort` is how many bytes could be read in the time that it takes, if more than the array's.
    """
    shares = max(effort, array.nbytes) // _LEAST_BYTES
    streams = streams_for(min(len(array), shares), own_cores())
    edges = [len(array) * i // streams for i in range(streams + 1)]
    return list(side_by_side(work, map(slice, edges, edges[1:]), streams))
