"""The products and factorisations that a CPU gets from BLAS and LAPACK."""

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg.engine import host
from jaxreg.engine.spectrum import XLA, factorise
from tests.promise import assert_near, assert_promise, problem

ROWS = np.arange(9000)
WEIGHTS = {
    "ones": np.ones(len(ROWS)),
    "uneven": 0.5 + ROWS % 3,
    "a few holes": ROWS % 100 > 0,
    "a fold": (ROWS % 5 == 0) * (1 + ROWS % 2),
    "one row": ROWS == 77,
    "none": ROWS < 0,
}


@pytest.mark.parametrize("room", [1, 1 << 28], ids=["one stream", "three"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", WEIGHTS)
def test_the_symmetric_product(name, order, room, dtype, monkeypatch):
    monkeypatch.setattr(host, "own_cores", lambda: 3)
    monkeypatch.setattr(host, "_STREAM_FLOPS", 1)
    A = np.random.default_rng(0).normal(size=(len(ROWS), 40)).astype(dtype, order)
    weights = WEIGHTS[name].astype(dtype)

    def part(index, weigh):
        return [weigh(A[index]).T @ weigh(A[index])]

    (found,) = host.sum_rows(part, weights, (40, 40), room)
    assert found.dtype == dtype
    expected = np.einsum("ri,r,rj->ij", A, weights, A, dtype=np.longdouble)
    assert_near(found, expected, 16 * np.finfo(dtype).eps)


@pytest.mark.parametrize("algebra", [host.LAPACK, XLA], ids=["LAPACK", "XLA"])
def test_a_spectrum_inverts_at_every_lam(algebra, dtype):
    X, _ = problem("linear", columns=20)
    hessian, penalty = X.T @ X, np.arange(20.0)
    given = hessian.astype(dtype), penalty.astype(dtype), dtype(3)
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        spectrum = factorise(*(jax.device_put(given) if algebra is XLA else given), True, algebra)
    basis, data, share = map(np.asarray, spectrum[:3])
    assert basis.dtype == data.dtype == share.dtype == dtype
    np.testing.assert_array_equal(given[0], hessian.astype(dtype))
    for lam in (0, 3, 300):
        expected = np.linalg.inv(hessian + lam * np.diag(penalty))
        assert_near(basis.T / (data + lam * share) @ basis, expected, 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("entry", [1.001, np.inf, np.nan])
def test_a_matrix_that_is_not_positive_is_marked_in_silence(entry, capfd):
    with np.errstate(all="ignore"):
        hessian = np.array([[1, entry], [entry, 1]])
        spectrum = factorise(hessian, np.zeros(2), np.float64(1), True, host.LAPACK)
    assert spectrum.inflation == np.inf
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("intercept", [True, False])
def test_empty_columns_at_the_end_pass_for_padding(intercept, dtype):
    X, y = problem("linear", dtype)
    X[:, [2, 5, 6]] = 0
    path = jaxreg.sweep(X, y, [30, 1, 0], family="linear", fit_intercept=intercept)
    assert_promise(path, X, y, fit_intercept=intercept)
    assert not path.coef[:, [2, 5, 6]].any()
