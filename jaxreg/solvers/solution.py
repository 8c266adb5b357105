"""What every solver returns."""

import enum
from typing import Any, NamedTuple

import jax


class Status(enum.IntEnum):
    """How one fit ended."""

    CONVERGED = 0
    MAX_ITER = 1
    """The steps ran out: raise `max_iter`."""
    STALLED = 2
    """No step lowers the cost in this precision: use float64 or a looser tolerance."""
    DIVERGED = 3
    """The cost grew or became infinite: lower the step size."""
    NO_OPTIMUM = 4
    """A class is missing from the training rows, or unpenalised columns separate the classes."""
    BAD_INPUT = 5
    """NaN, a negative λ or weight, or a label out of range."""


class Solution(NamedTuple):
    """A minimiser and how it was reached, with one `cost`, `status` and count per fit."""

    theta: Any
    cost: jax.Array
    status: jax.Array
    iterations: jax.Array

    @property
    def converged(self) -> jax.Array:
        return self.status == Status.CONVERGED
