"""Fixtures that every part of the suite may use."""

import gc
import os
import pathlib

import jax
import numpy as np
import pytest

from jaxreg.engine.sharding import CPU_OPTIONS

# The tests spend most of their time compiling. Set XLA_FLAGS= to test fully optimised code.
if "level=0" in os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0"):
    CPU_OPTIONS.pop("xla_backend_optimization_level", None)
# For the workers and scripts that start later. Their BLAS threads would spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Tracing makes millions of small objects, and each collection rescans all compiled programs.
gc.set_threshold(200_000, 50, 50)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets, which are other people's and so are not in the repository."""
    beside_checkout = pathlib.Path(__file__).resolve().parents[2] / "shared" / "data"
    path = pathlib.Path(os.environ.get("JAXREG_DATA") or beside_checkout)
    if not path.is_dir():
        pytest.skip(f"no real data at {path}; set JAXREG_DATA to the folder that holds it")
    return path


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    """Each precision in turn, with JAX set as a user of that precision would have it."""
    with jax.enable_x64(request.param == np.float64):
        yield request.param
