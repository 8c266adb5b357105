"""Compiled programs, of which a process can hold only so many.

A wave's program maps about 400 stretches of memory, and Linux by default allows a process 65,530.
JAX's own cache would keep thousands of programs, and crash there.
"""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax


def jit_recent(
    function: Callable, options: Callable[[], dict[str, Any]] = dict, most: int = 32
) -> Callable:
    """`jax.jit(function, **options())`, with static keywords, that keeps its latest programs."""
    lock = threading.Lock()  # or two streams would each compile their own

    @functools.lru_cache(maxsize=most)
    def program(static: tuple, _: Hashable) -> Callable:
        # JAX drops a program once the function object that it was made from is gone.
        return jax.jit(functools.partial(function, **dict(static)), **options())

    @functools.wraps(function)
    def call(*arrays: Any, **static: Any) -> Any:
        leaves, tree = jax.tree.flatten(arrays)
        types = tuple((getattr(a, "shape", ()), getattr(a, "dtype", None)) for a in leaves)
        with lock:
            compiled = program(tuple(static.items()), (tree, types))
        return compiled(*arrays)

    return call
