"""What the engine does differently on an accelerator, forced on whatever device runs the tests."""

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg.api import devices
from jaxreg.engine import host, placement, plan
from jaxreg.engine.design import Design, Layout
from jaxreg.engine.path import limits_for
from jaxreg.engine.products import product_in_runs
from jaxreg.engine.sharding import GPU_OPTIONS
from jaxreg.objective.families import LOGISTIC
from tests.api.test_cross_validation import checked
from tests.promise import assert_promise, checked_sweep, problem

ACCELERATOR = Layout(1 << 30, 1 << 26, on_cpu=False)


@pytest.fixture
def strips(monkeypatch):
    """An accelerator's layout, with no X too small for strips. Gives the rows where they start."""
    monkeypatch.setattr(devices, "layout_for", lambda _: ACCELERATOR)
    monkeypatch.setattr(placement, "_STRIP_BYTES", 1 << 10)
    starts, write = [], placement._write_rows

    def watched(whole, rows, start):
        starts.append(start)
        return write(whole, rows, start)

    monkeypatch.setattr(placement, "_write_rows", watched)
    return starts


@pytest.mark.parametrize("kind", ["linear", "one-vs-all"])
def test_x_sent_in_strips_keeps_the_promise(kind, dtype, strips):
    X, y = problem(kind, dtype, rows=237)
    checked_sweep(kind, np.asfortranarray(X) + dtype(100), y)
    assert len(set(strips)) >= 8


@pytest.mark.filterwarnings("ignore:the best λ")
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", [(240, 7), (40, 150)], ids=["tall", "wide"])
def test_ridge_without_the_hosts_blas(shape, standardize, dtype, strips, monkeypatch):
    monkeypatch.setattr(host, "sum_rows", None)
    monkeypatch.setattr(host, "LAPACK", None)
    X, y = problem("linear", dtype, *shape)
    cv = checked("linear", X, y, cv=np.arange(len(X)) % 3, standardize=standardize)
    assert_promise(cv.path, X, y, standardize=standardize)


def test_a_small_job_aims_at_the_same_digits_on_any_device():
    def aim(layout):
        design = Design(jax.ShapeDtypeStruct((256, 8), np.float64), 256, None, layout)
        return limits_for(plan.plan_for(design, LOGISTIC, "auto", 1, 20, 1), 1e-10, None, 20).aim

    assert aim(ACCELERATOR) == aim(ACCELERATOR._replace(on_cpu=True)) < 1e-10


@pytest.mark.parametrize("choose", [lambda: "cpu", lambda: jax.devices("cpu")[0]])
def test_the_default_device_can_keep_a_call_on_the_cpu(choose):
    X, y = problem("linear")
    with jax.default_device(choose()):
        assert plan.layout_for(None).on_cpu
        checked_sweep("linear", X, y)
        assert jaxreg.solve(X, y, 1.0, family="linear").theta.device.platform == "cpu"


@pytest.mark.parametrize(("rows", "room"), [(8, 1 << 20), (3 << 16, 1 << 20), (1 << 12, 1)])
def test_a_product_in_runs_is_the_product(rows, room):
    rng = np.random.default_rng(0)
    left, right = rng.random((3, rows), np.float32), rng.random((rows, 5), np.float32)
    with jax.default_matmul_precision("highest"):
        found = product_in_runs(left, right, room)
    np.testing.assert_allclose(found, left.astype(float) @ right, rtol=3e-6)


def test_this_xla_knows_the_gpu_options():
    """An unknown name is an error on any backend."""
    assert jax.jit(lambda x: x + 1, compiler_options=GPU_OPTIONS)(1) == 2
