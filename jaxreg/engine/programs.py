"""A `jit` that forgets old programs, and a `cond` that can be skipped under `vmap`."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax

MOST_PROGRAMS = 32
"""For each function. A large one maps about 400 stretches of memory, and Linux by default ends a
process that has 65,530. JAX's own cache would keep thousands of programs."""


def jit_recent(function: Callable, options: Callable[[], dict[str, Any]] = dict) -> Callable:
    """`jax.jit(function, **options())`, with static keywords, for the latest shapes alone."""
    lock = threading.Lock()  # or two streams would each compile their own

    @functools.lru_cache(maxsize=MOST_PROGRAMS)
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


def at_most_once(wanted: jax.Array, change: Callable[[Any], Any], value: Any) -> Any:
    """`change(value)` if wanted. As a loop, since under `vmap` a `cond` would always run it."""
    return jax.lax.while_loop(
        lambda state: state[0], lambda state: (False, change(state[1])), (wanted, value)
    )[1]
