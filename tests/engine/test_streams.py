"""Work that runs side by side gives the results of work done in turn, and stops when told to."""

import subprocess
import sys
import threading

import jax
import numpy as np
import pytest
import threadpoolctl

import jaxreg
from jaxreg.engine import design, iterative, plan, streams
from jaxreg.engine.design import Design
from jaxreg.objective.families import LOGISTIC
from tests.promise import FAMILY, assert_near, assert_promise, problem

LAMS = np.geomspace(100, 0.1, 8)


@pytest.fixture
def threads(monkeypatch):
    """Four cores and no job too small for them. Gives the threads that solved a wave."""
    monkeypatch.setattr(plan, "own_cores", lambda: 4)
    monkeypatch.setattr(design, "CPU", design.CPU._replace(step=1e-9))
    monkeypatch.setattr(plan, "_plan", plan._plan.__wrapped__)
    seen, solve_wave = set(), iterative.solve_wave

    def watched(*arguments, **options):
        seen.add(threading.current_thread().name)
        return solve_wave(*arguments, **options)

    monkeypatch.setattr(iterative, "solve_wave", watched)
    with jax.default_device("cpu"):
        yield seen


@pytest.mark.parametrize("kind", ["binary", "one-vs-all", "softmax"])
def test_folds_and_classes_land_in_their_own_places(kind, threads, monkeypatch):
    X, y = problem(kind)
    options = {"family": FAMILY[kind], "cv": 4, "sample_weight": 1.0 + np.arange(len(y)) % 3}
    together = jaxreg.cross_validate(X, y, **options)
    assert len(threads) > 1
    assert_promise(together.path, X, y, sample_weight=options["sample_weight"])
    monkeypatch.setattr(plan, "own_cores", lambda: 1)
    assert_near(together.fold_scores, jaxreg.cross_validate(X, y, **options).fold_scores, 1e-6)


def test_classes_are_split_where_there_are_no_folds(threads, dtype):
    X, y = problem("one-vs-all", dtype)
    assert_promise(jaxreg.sweep(X, y, LAMS, family="logistic"), X, y)
    assert len(threads) > 1


def test_blas_has_one_thread_during_a_wave_and_gets_its_own_back(monkeypatch):
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    during = set()

    def failing(*_, **__):
        during.update(library["num_threads"] for library in streams._blas().info())
        raise KeyboardInterrupt

    monkeypatch.setattr(streams, "own_cores", lambda: 2)
    monkeypatch.setattr(iterative, "solve_wave", failing)
    with blas.limit(limits=2):
        before = blas.info()
        with pytest.raises(KeyboardInterrupt):
            jaxreg.fit(*problem("binary"), 1.0, family="logistic")
        assert during == {1}
        assert blas.info() == before


def test_an_error_ends_the_other_pieces_and_their_threads():
    running, ended = threading.Event(), []

    def work(item):
        if item == 0:
            running.wait(60)
            raise KeyboardInterrupt
        running.set()
        for _ in range(6000):
            streams.checkpoint()
            threading.Event().wait(0.01)
        ended.append(item)

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        list(streams.side_by_side(work, range(100), 2))
    assert not ended
    assert threading.active_count() == before


def test_results_keep_their_order_and_are_not_all_held_at_once():
    taken = []
    items = (taken.append(i) or i for i in range(50))
    for i, result in enumerate(streams.side_by_side(lambda item: -item, items, 3)):
        assert result == -i
        assert len(taken) <= i + 4


def test_threads_get_the_settings_of_their_caller():
    def settings(_):
        return jax.enable_x64.value, jax.default_device.value, np.geterr()["over"]

    with jax.enable_x64(True), jax.default_device(jax.devices()[0]), np.errstate(over="ignore"):
        assert list(streams.side_by_side(settings, range(2), 2)) == [settings(0)] * 2


def test_a_thread_that_outlives_the_main_one_can_go_on():
    script = """
import threading, numpy as np
from jaxreg.engine import streams
def late():
    threading.main_thread().join()
    print(sum(streams.by_rows(lambda rows: rows.stop - rows.start, np.empty(10_000_000))))
threading.Thread(target=late).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "10000000", done.stderr


def test_a_large_matrix_is_checked_and_copied_whole(monkeypatch):
    X, y = problem("linear", rows=20_001)
    expected = jaxreg.fit(X, y, 1.0, family="linear").theta
    monkeypatch.setattr(streams, "own_cores", lambda: 3)
    monkeypatch.setattr(streams, "_LEAST_BYTES", 1)
    np.testing.assert_array_equal(jaxreg.fit(X, y, 1.0, family="linear").theta, expected)
    X[-1, 2] = np.nan
    with pytest.raises(ValueError, match="row 20000, column 2"):
        jaxreg.fit(X, y, 1.0, family="linear")


@pytest.mark.parametrize(("rows", "expected"), [(1 << 15, 2), (1 << 16, 1)])
def test_a_large_matrix_gets_no_streams(rows, expected):
    """With them, XLA's queued products would pin many times its memory."""
    with jax.default_device("cpu"):
        layout = plan.layout_for(None)
    design = Design(jax.ShapeDtypeStruct((rows, 168), np.float32), rows, None, layout)
    assert plan.plan_for(design, LOGISTIC, "auto", 1, 20, 4, cores=2).streams == expected
