"""A branch that is really skipped, even under `vmap`."""

from collections.abc import Callable
from typing import Any

import jax


def at_most_once(wanted: jax.Array, change: Callable[[Any], Any], value: Any) -> Any:
    """`change(value)` if wanted. As a loop, since under `vmap` a `cond` would always run it."""

    def once(state: tuple[Any, Any]) -> tuple[Any, Any]:
        return False, change(state[1])

    return jax.lax.while_loop(lambda state: state[0], once, (wanted, value))[1]
