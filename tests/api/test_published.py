"""Published fits through the front door: NIST, Elements of Statistical Learning, the course."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import jaxreg

NIST_DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Longley": 1, "Filip": 10}
NIST_DEGREES |= {f"Wampler{i}": 5 for i in range(1, 6)}


def digits(estimate, certified):
    return -np.log10(max(np.abs(estimate / certified - 1).max(), 1e-15))


@pytest.mark.parametrize("name", NIST_DEGREES)
def test_nist_certified_values(name, data_dir):
    lines = (data_dir / "nist" / f"{name}.dat").read_text().splitlines()
    certified = [float(line.split()[1]) for line in lines[30:60] if re.match(r"\s*B\d", line)]
    data, intercept = np.loadtxt(lines[60:]), not name.startswith("NoInt")
    X = np.hstack([data[:, 1:] ** power for power in range(1, NIST_DEGREES[name] + 1)])
    A = np.hstack([np.ones((len(X), int(intercept))), X])
    norms = np.linalg.norm(A, axis=0)
    lapack = linalg.lstsq(A / norms, data[:, 0])[0] / norms

    model = jaxreg.fit(X, data[:, 0], 0, family="linear", fit_intercept=intercept)
    assert model.converged
    assert digits(model.theta[-len(certified) :], certified) >= digits(lapack, certified) - 1


def test_prostate(data_dir, dtype):
    frame = pd.read_csv(data_dir / "prostate" / "prostate.txt", index_col="id")
    train, y = (frame.pop("train") == "T").to_numpy(), frame.pop("lpsa").to_numpy()
    X = ((frame - frame.mean()) / frame.std()).to_numpy(dtype)
    path = jaxreg.sweep(X[train], y[train], [0, 24], family="linear")
    least_squares = [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267]
    ridge = [2.4642, 0.4210, 0.2388, -0.0480, 0.1623, 0.2271, -0.0001, 0.0411, 0.1324]
    errors = path.score(X[~train], y[~train], metric="mse")
    assert_allclose([*path.theta[0], errors[0]], [*least_squares, 0.521], rtol=0, atol=5.1e-4)
    assert_allclose([*path.theta[1], errors[1]], [*ridge, 0.4904], rtol=0, atol=5.1e-5)


def test_vowels(data_dir, dtype):
    frame = pd.read_csv(data_dir / "vowel" / "vowel.txt", index_col=0)
    train, y = frame.pop("is_train").to_numpy(bool), frame.pop("y").to_numpy()
    X = frame.to_numpy(dtype)
    linear = jaxreg.fit(X[train], np.eye(11)[y[train] - 1], 0, family="linear")
    softmax = jaxreg.fit(X[train], y[train], 0, family="softmax")
    for wrong, published in [
        (linear.predict(X).argmax(1) + 1 != y, [0.48, 0.67]),
        (softmax.predict(X) != y, [0.22, 0.51]),
    ]:
        assert_allclose([wrong[train].mean(), wrong[~train].mean()], published, rtol=0, atol=5e-3)


def test_heart_disease(data_dir):
    frame = pd.read_csv(data_dir / "saheart" / "saheart.txt")
    frame["famhist"] = frame["famhist"] == "Present"
    X = frame[["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]]
    model = jaxreg.fit(X, frame["chd"], 0, family="logistic")
    slopes = [0.0057607, 0.0795256, 0.1847793, 0.9391855, -0.0345434, 0.0006065, 0.0425412]
    assert_allclose(model.theta, [-4.1295997, *slopes], rtol=0, atol=1e-6)
    assert 2 * len(X) * model.cost == pytest.approx(483.174, abs=5e-4)


def course(data_dir, name):
    data = np.loadtxt(data_dir / "course" / f"{name}.txt", delimiter=",")
    return data[:, :-1], data[:, -1]


@pytest.mark.parametrize(
    ("name", "theta"),
    [("ex1data1", [-3.8957809, 1.1930336]), ("ex1data2", [89597.909543, 139.210674, -8738.019112])],
)
def test_course_regressions(name, theta, data_dir):
    model = jaxreg.fit(*course(data_dir, name), 0, family="linear")
    assert_allclose(model.theta, theta, rtol=5e-8)


def test_admissions(data_dir):
    X, y = course(data_dir, "ex2data1")
    model = jaxreg.fit(X, y, 0, family="logistic")
    assert model.cost == pytest.approx(0.20349770158944, rel=1e-10)
    assert_allclose(model.theta, [-25.1613336, 0.2062317, 0.2014716], rtol=1e-5)
    assert model.predict_proba([[45, 85]])[0, 1] == pytest.approx(0.776, abs=5e-4)
    assert model.score(X, y) == pytest.approx(0.89)


def test_microchips(data_dir):
    X, y = course(data_dir, "ex2data2")
    powers = [(i - j, j) for i in range(1, 7) for j in range(i + 1)]
    X = np.column_stack([X[:, 0] ** a * X[:, 1] ** b for a, b in powers])
    model = jaxreg.fit(X, y, 1, family="logistic")
    assert model.cost == pytest.approx(0.5290027297126, rel=1e-10)
    first = [1.2727395, 0.6252718, 1.1810887, -2.0199609, -0.9174237]
    assert_allclose(model.theta[:5], first, rtol=1e-5)
    assert model.score(X, y) == pytest.approx(0.831, abs=5e-4)
