"""The progress bar, Ctrl-C, and models that are fitted after the call has returned."""

import io
import re
import signal
import sys

import jax
import numpy as np
import pytest
import scipy.sparse

import jaxreg
from jaxreg.api import progress

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
Y = X[:, 0] + rng.normal(size=60)
LAMS = [1e4, 3.0, 1e-4]

pytestmark = pytest.mark.filterwarnings("ignore:the best λ")


class Stream(io.StringIO):
    terminal = False

    def isatty(self):
        return self.terminal


@pytest.fixture
def shown(monkeypatch):
    """Runs a cross-validation, and returns what it wrote to stderr."""

    def shown(where="file", delay=0, **options):
        stream = Stream()
        stream.terminal = where == "terminal"
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream)
            patch.setattr(progress, "_DELAY_SECONDS", delay)
            patch.setitem(sys.modules, "ipykernel", sys)
            if where != "notebook":
                patch.delitem(sys.modules, "ipykernel")
            jaxreg.cross_validate(X, Y, LAMS, family="linear", **options)
        return stream.getvalue()

    return shown


@pytest.mark.parametrize("where", ["terminal", "notebook"])
def test_a_person_sees_the_bar_only_on_a_long_run(shown, where):
    assert "jaxreg" in shown(where)
    assert shown(where, delay=1e6) == ""
    assert shown(where, progress=False) == ""


def test_a_log_file_gets_no_bar(shown):
    assert shown() == ""


def test_a_forced_bar_counts_the_folds_and_the_refit_once(shown):
    text = shown(delay=1e6, progress=True)
    assert text.count("\n") == 1
    assert re.findall(r"\d+/\d+", text)[-1] == "16/16"


def test_no_stderr_is_no_error(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    assert jaxreg.fit(X, Y, 1.0, family="linear").converged


def test_progress_must_be_a_flag():
    with pytest.raises(ValueError, match="progress must be True, False or None; got 'yes'"):
        jaxreg.fit(X, Y, 1.0, family="linear", progress="yes")


def test_ctrl_c_stops_after_the_block_and_leaves_things_in_order(monkeypatch):
    def sweep():
        return jaxreg.sweep(X, Y > 0, np.geomspace(100, 0.01, 40), family="logistic")

    blocks = []

    def interrupt(self, fits):
        blocks.append(fits)
        signal.raise_signal(signal.SIGINT)

    before = jax.config.jax_enable_x64
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(progress.Progress, "advance", interrupt)
            with pytest.raises(KeyboardInterrupt):
                sweep()
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(blocks) == 1
    assert blocks[0] < 40
    assert jax.config.jax_enable_x64 == before
    assert sweep().converged.all()


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array])
def test_later_models_ignore_changes_to_the_data(kind):
    arrays = {
        "X": kind(X),
        "y": Y.copy(),
        "lams": np.array(LAMS),
        "sample_weight": rng.uniform(1, 2, 60),
        "offset": rng.normal(size=60) / 10,
        "penalty_factor": np.array([1.0, 2.0, 3.0]),
    }
    expected = jaxreg.sweep(**arrays, family="linear")
    cv = jaxreg.cross_validate(**arrays, family="linear")
    for array in arrays.values():
        (array.data if scipy.sparse.issparse(array) else array)[::2] = 7
    np.testing.assert_allclose(cv.path.theta, expected.theta, 1e-10)
