"""Ridge on a CPU, straight from a NumPy X."""

import tracemalloc

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg.engine.host_sums import HostSums
from jaxreg.engine.workspace import Workspace
from tests.promise import LAMS, assert_promise, problem

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="the host's own route")


@pytest.fixture
def passes(monkeypatch):
    """Gets an entry for each refinement against X."""
    made, loss = [], HostSums._loss
    monkeypatch.setattr(HostSums, "_loss", lambda *given: made.append(1) or loss(*given))
    return made


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("lams", [1.0, LAMS[:-2], None], ids=["one", "several", "default"])
@pytest.mark.parametrize(("order", "rows"), [("C", 240), ("F", 240), ("C", 20), ("F", 20)])
def test_no_working_copy_is_made(order, rows, lams, standardize, dtype, monkeypatch):
    monkeypatch.delattr(Workspace, "design")
    X, y = problem("targets", dtype, rows, columns=30)
    X = (X + 100).copy(order)
    options = dict(standardize=standardize, sample_weight=np.arange(len(X)) % 4)
    path = jaxreg.sweep(X, y, lams, family="linear", **options)
    assert_promise(path if lams is not None else path[::20], X, y, **options)


def test_memory_stays_far_below_a_copy():
    X, y = problem("linear", rows=400_000, columns=60)
    tracemalloc.start()
    try:
        jaxreg.sweep(X, y, LAMS, family="linear", block_bytes=1 << 23)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("apart", "noise", "refined"),
    [(1, 1, False), (1e-3, 1, True), (1, 1e-6, True)],
    ids=["easy", "collinear", "nearly exact"],
)
def test_x_is_read_again_only_where_the_sums_lose_digits(apart, noise, refined, passes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 1)) + apart * rng.normal(size=(5000, 6))
    y = X @ rng.normal(size=6) + noise * rng.normal(size=5000)
    model = jaxreg.fit(X, y, 0.0, family="linear")
    assert bool(passes) == refined
    assert_promise(model, X, y)
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(X)), X]), y)[0]
    np.testing.assert_allclose(model.theta, expected, rtol=0, atol=2e-14 / apart**1.5)


def test_float32_data_is_summed_in_float64_for_many_lams(passes):
    X, y = problem("targets", np.float32, rows=3000, columns=100)
    assert_promise(jaxreg.sweep(X, y, np.geomspace(1e3, 0.1, 20), family="linear")[::5], X, y)
    assert not passes
    assert_promise(jaxreg.fit(X, y[:, 0], 1.0, family="linear"), X, y[:, 0])
    assert passes


@pytest.mark.parametrize("lams", [[1.0], LAMS], ids=["one", "several bands"])
def test_targets_in_several_blocks(lams, dtype):
    X, y = problem("targets", dtype)
    y = np.column_stack([y, 2 * y - 1, X[:, 0]])
    path = jaxreg.sweep(X, y, lams, family="linear", block_bytes=3 * 8 * 1024 * 8)
    assert_promise(path, X, y)


def test_variances_where_a_few_heavy_rows_lie_far_from_the_centre(dtype):
    X, y = problem("linear", dtype)
    X[:3, 0] += 1000
    options = dict(standardize=True, sample_weight=np.where(np.arange(len(X)) < 3, 1e6, 1))
    assert_promise(jaxreg.fit(X, y, 1e6, family="linear", **options), X, y, **options)
