"""Hessians that are large enough to be factorised in blocks, or sampled."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import threadpoolctl

import jaxreg
from jaxreg.engine import iterative
from jaxreg.engine.cholesky import inverse_cholesky
from jaxreg.engine.design import Design, Rows
from jaxreg.engine.lanes import Lanes
from jaxreg.engine.plan import layout_for, plan_for
from jaxreg.engine.preconditioner import rebuild, unbuilt
from jaxreg.engine.traced import blocks
from jaxreg.objective.families import LINEAR
from tests import reference
from tests.promise import FAMILY, assert_near, assert_promise, problem, response


@pytest.mark.parametrize("size", [193, 300])
def test_the_inverse_factor_is_that_of_lapack(size, dtype):
    a = np.cov(np.random.default_rng(0).normal(size=(size, 2 * size)))
    expected = np.linalg.inv(np.linalg.cholesky(a))
    assert_near(jax.jit(inverse_cholesky)(a.astype(dtype)), expected, 200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("largest", [1e3, 1e25], ids=["mixed scales", "squares past float32"])
def test_a_ridge_sweep_wide_enough_for_the_threads_of_blas(largest, dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 600))
    y = (X.sum(1) + rng.normal(size=len(X))).astype(dtype)
    X = (X * np.geomspace(1e-2, largest, X.shape[1])).astype(dtype)
    with threadpoolctl.threadpool_limits(2):
        path = jaxreg.sweep(X, y, [100.0, 1.0, 0.01], family="linear")
    assert_promise(path, X, y)


@pytest.mark.parametrize("size", [1e-2, 1e-5])
def test_a_sampled_hessian_does_not_hide_a_flat_direction(size):
    """The sum of 16 columns is tiny, and has only chance to do with the classes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 200))
    X[:, :16] += size * rng.normal(size=(6000, 1)) - X[:, :16].mean(1, keepdims=True)
    X, y = X.astype(np.float32), response("binary", X[:, 20:24], rng)
    model = jaxreg.fit(X, y, 1e-6, family="logistic")
    assert model.converged
    assert reference.gap(model.theta, X, y, 1e-6, "logistic") <= 1e-6


def test_a_flat_direction_does_not_hide_among_hundreds_of_columns():
    """Each row sums to almost 0, as after a layer normalisation."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 400))
    X += 5e-7 * rng.normal(size=(6000, 1)) - X.mean(1, keepdims=True)
    X, y = X.astype(np.float32), response("binary", X[:, 20:24], rng)
    model = jaxreg.fit(X, y, 1e-8, family="logistic")
    assert model.converged
    assert reference.gap(model.theta, X, y, 1e-8, "logistic") <= 1e-6


@pytest.mark.parametrize("kind", ["binary", "one-vs-all"])
def test_full_hessians_take_over_from_a_diagonal_that_was_too_weak(kind, monkeypatch):
    cares = []

    def diagonal_first(*job, care, **options):
        cares.append(care)
        plan = plan_for(*job, care=care, **options)
        return plan if care else plan._replace(dense=False, patience=3)

    monkeypatch.setattr(iterative, "plan_for", diagonal_first)
    X, y = problem(kind)
    model = jaxreg.fit(X, y, 0.1, family="logistic")
    assert_promise(model, X, y)
    assert cares == [0, 1]
    assert np.all(model.iterations > 3)


@pytest.mark.parametrize("stalls", [False, True], ids=["too slow for the path", "stalled"])
def test_a_diagonal_gives_way_at_the_first_wave_in_the_same_precision(stalls, monkeypatch):
    waves, solve_wave = [], iterative.solve_wave

    def diagonal_first(*job, care, **options):
        plan = plan_for(*job, care=care, **options)
        return plan if care else plan._replace(dense=False, patience=400, width=1)

    def weak(design, *arguments, plan):
        """A diagonal that needs 400 steps a wave, or stalls."""
        waves.append((design.dtype.name, plan.dense))
        fits, preconditioner = solve_wave(design, *arguments, plan=plan)
        if not plan.dense and (stalls or arguments[-1].max_iter < 400):
            status = jaxreg.Status.STALLED if stalls else jaxreg.Status.MAX_ITER
            fits = fits._replace(
                status=np.full(fits.status.shape, status), iterations=fits.iterations + 60
            )
        return fits, preconditioner

    monkeypatch.setattr(iterative, "plan_for", diagonal_first)
    monkeypatch.setattr(iterative, "solve_wave", weak)
    X, y = problem("binary", np.float32)
    assert_promise(jaxreg.sweep(X, y, np.geomspace(1e3, 0.1, 7), family="logistic"), X, y)
    assert waves[0] == ("float32", False)
    assert set(waves[1:]) == {("float32", True)}


@pytest.mark.filterwarnings("ignore:the best λ")
@pytest.mark.parametrize("kind", ["one-vs-all", "softmax"])
def test_full_hessians_keep_what_a_diagonal_has_solved(kind, monkeypatch):
    X, y = problem(kind)
    lams, waves, solve_wave = np.geomspace(1e3, 0.1, 7), [], iterative.solve_wave
    options = dict(family=FAMILY[kind], cv=3)
    expected = jaxreg.cross_validate(X, y, lams, **options).fold_scores

    def diagonal_first(*job, care, **options):
        plan = plan_for(*job, care=care, cores=1)._replace(width=1)
        smaller = plan._replace(folds=3, outputs=3 if kind == "softmax" else 2)
        return smaller if care else plan._replace(dense=False, patience=800)

    def slowing(*arguments, plan):
        """A diagonal that all but uses up its steps at the third λ."""
        waves.append((plan.dense, arguments[4].max()))
        fits, preconditioner = solve_wave(*arguments, plan=plan)
        if len(waves) == 3:
            fits = fits._replace(iterations=fits.iterations + 999)
        return fits, preconditioner

    monkeypatch.setattr(iterative, "plan_for", diagonal_first)
    monkeypatch.setattr(iterative, "solve_wave", slowing)
    cv = jaxreg.cross_validate(X, y, lams, **options)
    assert [lam for dense, lam in waves if not dense] == list(lams[:3])
    assert {lam for dense, lam in waves if dense} == set(lams[3:])
    assert_near(cv.fold_scores, expected, 1e-5)
    assert_promise(cv.path, X, y)


def test_slow_progress_with_a_diagonal_is_not_a_stall(monkeypatch):
    def diagonal_only(design, *job, **options):
        assert design.dtype == np.float32
        return plan_for(design, *job, **options)._replace(dense=False, patience=5000)

    monkeypatch.setattr(iterative, "plan_for", diagonal_only)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 60)) * np.geomspace(1, 0.01, 60)
    y = response("softmax", X, rng)
    X = (X @ np.linalg.qr(rng.normal(size=(60, 60)))[0]).astype(np.float32)
    model = jaxreg.fit(X, y, 1e-3, family="softmax")
    assert model.iterations > 500
    assert_promise(model, X, y)


def test_solve_falls_back_on_full_hessians_too(monkeypatch):
    def diagonal_first(*job, care=0):
        plan = plan_for(*job, care=care)
        return plan if care else plan._replace(dense=False, patience=1)

    monkeypatch.setattr(blocks, "plan_for", diagonal_first)
    X, y = problem("binary", np.float32, rows=131)  # a shape that no other test has compiled

    def cost(lam):
        fit = jaxreg.solve(X, y, lam, family="logistic")
        return fit.cost, fit

    slopes, fits = jax.vmap(jax.grad(cost, has_aux=True))(jnp.array([0.1, 1.0]))
    assert fits.converged.all()
    assert reference.gap(fits.theta[0], X, y, 0.1, "logistic") <= 1e-6
    assert_near(slopes, (fits.theta[:, 1:] ** 2).sum(1) / (2 * 131), 1e-4)


def test_solve_converges_on_a_square_linear_problem_with_common_factors():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(1200, 200)) / np.arange(1, 201) ** 0.5
    X = factors @ rng.normal(size=(200, 1200)) + 0.2 * rng.normal(size=(1200, 1200))
    y = X[:, 0] + rng.normal(size=1200)
    with jax.enable_x64(True):
        fit = jaxreg.solve(X, y, 0.01, family="linear")
    centred = X - X.mean(0)
    assert fit.converged
    slopes = np.linalg.solve(centred.T @ centred + 0.01 * np.eye(1200), centred.T @ y)
    assert_near(fit.theta[1:], slopes, 1e-5)


def test_a_pooled_hessian_is_rebuilt_at_the_lam_of_its_own_fold():
    rng = np.random.default_rng(0)
    design = Design(jnp.asarray(rng.normal(size=(64, 8))), 64, None, layout_for(None))
    plan = plan_for(design, LINEAR, "auto", 3, 8, 2)._replace(width=2)
    assert plan.pooled
    assert (plan.folds, plan.outputs) == (3, 2)
    rows = Rows(jnp.ones((3, 64)), jnp.zeros((2, 64)), None)
    lanes = Lanes(jnp.array([[5.0, 5], [2, 2]]), jnp.ones((3, 8)), jnp.arange(2))
    old = unbuilt(plan, 8, design.dtype)._replace(age=jnp.ones((3, 1), jnp.int32))
    wanting = jnp.zeros((3, 2, 2), bool).at[1, 0].set(True).at[2, 1].set(True)
    new = rebuild(design, rows, lanes, jnp.ones(8), old, jnp.zeros((3, 2, 2, 8)), wanting, plan)
    assert new.spectrum.lam.tolist() == [[0], [5], [2]]
