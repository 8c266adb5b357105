"""A process that meets ever new shapes must not keep all their compiled code."""

import functools
import gc

import jax.extend
import numpy as np

from jaxreg.engine import programs


def live_programs():
    return jax.extend.backend.get_backend().live_executables()


def test_only_the_latest_programs_are_kept():
    traced = []

    @functools.partial(programs.jit_recent, most=3)
    def total(x, *, power):
        traced.append(len(x))
        return (x**power).sum()

    before = live_programs()  # held, so that no other test's program is freed in the meantime
    for size in range(2, 12):
        assert total(np.full(size, 2, np.float32), power=3) == np.float32(8 * size)
        total(np.ones(1, np.float32), power=3)
    assert traced.count(1) == 1
    gc.collect()
    assert 3 <= len(live_programs()) - len(before) <= 4
