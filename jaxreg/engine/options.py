"""Checks on the options that both `solve` and the front door take."""

from collections.abc import Collection
from typing import Any

import numpy as np

METHODS = ("auto", "lbfgs", "bfgs")


def check_choice(name: str, value: Any, valid: Collection[Any]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in valid):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, valid))}; got {value!r}")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}")


def check_block_bytes(block_bytes: Any) -> None:
    whole = isinstance(block_bytes, int | np.integer) and not isinstance(block_bytes, bool)
    if block_bytes is not None and not (whole and block_bytes > 0):
        raise ValueError(f"block_bytes must be a positive integer; got {block_bytes!r}")
