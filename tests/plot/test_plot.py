"""The figures show the model's own numbers, and users' text as it is."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from jaxreg import plot
from jaxreg.api.results import CrossValidation
from jaxreg.selection.metrics import METRICS
from tests.api.models import X, known_model

NAMES = ["$a_b_c$", "_x"]  # Not valid mathematics, and hidden from legends by default.


@pytest.fixture
def ax():
    return Figure().subplots()


def legend_of(ax):
    ax.figure.draw_without_rendering()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_coefficient_path(ax):
    path = known_model("ova", path=True, X=pd.DataFrame(X, columns=NAMES))
    assert plot.coefficient_path(path, output=2, ax=ax) is ax
    for name, line in zip(legend_of(ax), ax.lines, strict=True):
        expected = np.c_[path.lam, path.coef[:, 2, NAMES.index(name)]][::-1]
        np.testing.assert_array_equal(line.get_xydata(), expected)
    with pytest.raises(ValueError, match="output must be an index from 0 to 2"):
        plot.coefficient_path(path, ax=ax)


def test_cv_curve_shows_both_choices_and_lambda_zero(ax):
    cv = CrossValidation(
        lams=np.array([1, 0, 10]),
        fold_scores=np.array([[2.0, 0, 9], [1, 2, 9]]),
        fold_weights=None,
        metric=METRICS["mse"],
        fit_at=lambda lam: known_model("linear"),
        fit_path=None,
    )
    assert plot.cv_curve(cv, ax=ax) is ax
    assert ax.lines[0].get_xydata().tolist() == [[0, 1], [1, 1.5], [10, 9]]
    assert ax.collections[0].get_segments()[0].tolist() == [[0, 0], [0, 2]]
    assert legend_of(ax) == ["best: λ = 0", "one standard error: λ = 1"]
    assert ax.get_xlim()[0] < 0


def test_a_polynomial_boundary_is_the_circle_that_the_model_describes(ax):
    y = np.array(NAMES * 15)
    model = known_model("binary", X=np.ones((30, 5)), y=y)
    model = dataclasses.replace(model, theta=np.array([-0.25, 0, 0, 1, 0, 1]))
    frame = pd.DataFrame(X, columns=NAMES)
    assert plot.decision_boundary(model, frame, y, degree=2, ax=ax) is ax
    assert legend_of(ax) == [ax.get_xlabel(), ax.get_ylabel()] == NAMES
    boundary = ax.collections[1].get_paths()[0].vertices
    np.testing.assert_allclose(np.hypot(*boundary.T), 0.5, atol=1e-3)
    with pytest.raises(ValueError, match="degree= or transform="):
        plot.decision_boundary(model, frame, y, ax=ax)


def test_boundaries_of_several_classes_lie_where_the_best_two_tie(ax):
    model = known_model("softmax", X=pd.DataFrame(X, columns=NAMES))
    model = dataclasses.replace(model, theta=np.array([[0.5, 1, 0], [0, 0, 2], [0, -1, -1]]))
    plot.decision_boundary(model, pd.DataFrame(X, columns=NAMES)[NAMES[::-1]], ax=ax)
    z = np.sort(model.decision_function(ax.collections[1].get_paths()[0].vertices))
    np.testing.assert_allclose(z[:, -1], z[:, -2], atol=0.03)


def test_cost_history(ax):
    costs = np.array([[3, 2, 1], [3, 1e3, 1e6]])
    assert plot.cost_history(costs, labels=NAMES, ax=ax) is ax
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], costs)
    assert (legend_of(ax), ax.get_yscale()) == (NAMES, "log")
