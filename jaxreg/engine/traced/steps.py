"""The engine's steps without their own `jit` and `shard_map`: `solve` has one of each outside."""

import inspect

from jaxreg.engine import path, row_space

begin = inspect.unwrap(path.begin)
solve_wave = inspect.unwrap(path.solve_wave)
reduce = inspect.unwrap(row_space.reduce)
expand = inspect.unwrap(row_space.expand)
