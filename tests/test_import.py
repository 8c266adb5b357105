"""`import jaxreg` leaves its host as it was. Each test needs an interpreter of its own."""

import pathlib
import subprocess
import sys

OPTIONAL = {"matplotlib", "pandas", "polars", "sklearn", "statsmodels", "torch"}


def run(code):
    root = pathlib.Path(__file__).parents[1]
    return subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)


def test_import_loads_nothing_optional_and_leaves_jax_alone():
    done = run(f"""
import os, sys, jax
settings, environment = dict(jax.config.values), dict(os.environ)
from jaxreg import *
from jaxreg import cross_validate, fminunc, load, minimize, solve
assert not (loaded := {OPTIONAL} & set(sys.modules)), loaded
assert not (changed := [k for k, v in settings.items() if jax.config.values[k] != v]), changed
assert dict(os.environ) == environment
jax.config.update("jax_num_cpu_devices", 3)  # Refused once any array has started a backend.
assert jax.device_count("cpu") == 3
""")
    assert done.returncode == 0, done.stderr


def test_a_missing_scikit_learn_is_named():
    done = run("import sys; sys.modules['sklearn'] = None; import jaxreg.sklearn")
    assert "ImportError: jaxreg.sklearn needs scikit-learn" in done.stderr
