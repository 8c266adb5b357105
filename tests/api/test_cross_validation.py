"""Cross-validation scores equal those of brute-force refits by the reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn import metrics, model_selection

import jaxreg
from jaxreg.selection.folds import make_folds
from tests import reference
from tests.promise import (
    COLUMNS,
    FAMILY,
    ROWS,
    assert_near,
    assert_promise,
    problem,
    targets,
)

pytestmark = pytest.mark.filterwarnings("ignore:the best λ")

GRID = np.array([1e-3, 1e3, 3, 50])
FOLD = np.random.default_rng(1).integers(0, 3, ROWS)
WEIGHTS = np.random.default_rng(2).choice([0, 0.5, 1, 3], ROWS)
EVERYTHING = np.arange(ROWS)


def pairs_of(ids):
    return [(np.flatnonzero(ids != i), np.flatnonzero(ids == i)) for i in np.unique(ids[ids >= 0])]


def refit_margins(X, y, lam, family, train, test, weights, class_weight=None, **options):
    """(test rows, outputs), from a fit on the training rows."""
    weights = weights * np.bincount(train, minlength=len(X))
    if class_weight == "balanced":
        totals = np.bincount(y, weights)
        weights = weights * totals.sum() / len(totals) / totals[y]
    elif class_weight:
        weights = weights * [class_weight.get(label, 1) for label in y]
    theta = np.vstack(
        [
            reference.optimum(X, target, lam, family, sample_weight=weights, **options)
            for target in targets(y, family)
        ]
    )
    offset = np.reshape(options.get("offset", np.zeros(len(X))), (len(X), -1))
    z = X[test].astype(reference.LONG) @ theta[:, 1:].T + theta[:, 0] + offset[test]
    return z.astype(float)


def held_out_score(metric, family, z, y, weights):
    """One score per column of a 2-D y, or a single one."""
    if y.ndim == 2:
        columns = zip(z.T, y.T, strict=True)
        return [held_out_score(metric, family, a[:, None], b, weights) for a, b in columns]
    if metric == "mse":
        return np.average((z[:, 0] - y) ** 2, weights=weights)
    if metric == "r2":
        return metrics.r2_score(y, z[:, 0], sample_weight=weights)
    h = special.expit(np.hstack([-z, z]) if z.shape[1] == 1 else z)
    h = special.softmax(z, axis=1) if family == "softmax" else h / h.sum(1, keepdims=True)
    if metric == "auc":
        return np.mean(
            [metrics.roc_auc_score(y == k, p, sample_weight=weights) for k, p in enumerate(h.T)]
        )
    chance = np.maximum(h[np.arange(len(y)), y], 1e-15)
    return np.average(h.argmax(1) == y if metric == "accuracy" else -np.log(chance), 0, weights)


def brute_force(X, y, lams, family, pairs, metric, sample_weight=None, **options):
    """(folds, λ), with a last axis for the columns of a 2-D y."""
    X = X.toarray() if sparse.issparse(X) else X
    weights = np.ones(len(X)) if sample_weight is None else sample_weight

    def score(train, test, lam):
        z = refit_margins(X, y, lam, family, train, test, weights, **options)
        return held_out_score(metric, family, z, y[test], weights[test])

    return np.array([[score(*pair, lam) for lam in lams] for pair in pairs])


def score_tolerance(family, dtype):
    """A cost within tol of the optimum pins the margins only to about √tol."""
    if dtype == np.float32:
        return 1e-3
    return 1e-6 if family == "linear" else 1e-5


def checked(kind, X, y, lams=GRID, *, cv=FOLD, pairs=None, settings=None, **options):
    """A cross-validation whose fold scores have been compared with refits."""
    family, settings = FAMILY[kind], settings or {}
    result = jaxreg.cross_validate(X, y, lams, family=family, cv=cv, **settings, **options)
    pairs = pairs or pairs_of(cv)
    expected = brute_force(X, y, result.lams, family, pairs, result.metric, **options)
    if expected.ndim == 3 and not settings.get("per_target"):
        expected = expected.mean(2)
    tol = score_tolerance(family, result.best.theta.dtype)
    assert_allclose(result.fold_scores, expected, rtol=tol, atol=tol * (result.metric == "r2"))
    return result


@pytest.mark.parametrize("kind", FAMILY)
def test_scores_and_models(kind, dtype):
    X, y = problem(kind, dtype)
    cv = checked(kind, X, y)
    assert cv.metric == ("mse" if FAMILY[kind] == "linear" else "log_loss")
    assert np.array_equal(cv.lams, GRID)
    assert_allclose(cv.scores, cv.fold_scores.mean(0))
    assert_allclose(cv.stderr, cv.fold_scores.std(0, ddof=1) / np.sqrt(3))
    assert cv.best.lam == cv.best_lam == GRID[cv.scores.argmin()]
    assert cv.best_1se.lam == cv.lam_1se
    for model in (cv.best, cv.best_1se, cv.path):
        assert_promise(model, X, y)


@pytest.mark.parametrize(
    ("kind", "metric"),
    [("linear", "r2"), ("targets", "r2")]
    + [
        (kind, metric)
        for kind in ("binary", "one-vs-all", "multilabel", "softmax")
        for metric in ("log_loss", "accuracy", "auc")
    ],
)
def test_weighted_metrics(kind, metric):
    cv = checked(kind, *problem(kind), settings={"metric": metric}, sample_weight=WEIGHTS)
    best = cv.scores.min() if metric == "log_loss" else cv.scores.max()
    assert cv.best_lam == GRID[np.isclose(cv.scores, best, rtol=1e-12, atol=0)].max()


OPTIONS = {
    "offset": np.random.default_rng(3).normal(size=ROWS),
    "penalty_factor": np.r_[0, np.logspace(-2, 2, COLUMNS - 1)],
    "fit_intercept": False,
    "standardize": True,
}


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("name", OPTIONS)
def test_options_apply_inside_each_fold(name, kind, dtype):
    X, y = problem(kind, dtype)
    X[FOLD == 0] *= 3
    options = {name: OPTIONS[name], "sample_weight": WEIGHTS}
    assert_promise(checked(kind, X, y, **options).best, X, y, **options)


@pytest.mark.parametrize("kind", ["binary", "one-vs-all", "softmax"])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 1: 0.5}], ids=["balanced", "dict"])
def test_class_weights_affect_training_only(class_weight, kind):
    checked(kind, *problem(kind), class_weight=class_weight, sample_weight=WEIGHTS)


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_column_that_is_constant_in_one_fold_only(standardize, kind, dtype):
    X, y = problem(kind, dtype)
    X[FOLD != 0, 0], X[FOLD != 1, 1] = 0.1, 0
    X[FOLD == 2, 2] *= 1e4
    checked(kind, X, y, [1e3, 1, 1e-9, 0], standardize=standardize)


GROUPS = EVERYTHING // 7
SPLITTERS = {
    "stratified": model_selection.StratifiedKFold(3),
    "shuffle": model_selection.ShuffleSplit(3, test_size=0.3, train_size=0.5, random_state=0),
    "time series": model_selection.TimeSeriesSplit(3),
}


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize(
    "form", ["count", "groups", "one group out", "always trains", "bootstrap", *SPLITTERS]
)
def test_every_form_of_cv(form, kind):
    X, y = problem(kind)
    groups = {"groups": GROUPS, "one group out": FOLD}.get(form)
    if form in ("count", "groups"):
        cv, labels = 3, y if kind == "binary" else None
        folds = make_folds(cv, rows=ROWS, labels=labels, groups=groups, seed=5)
        pairs = [(np.setdiff1d(EVERYTHING, folds.test(i)), folds.test(i)) for i in range(3)]
    elif form == "one group out":
        cv, pairs = "loo", pairs_of(FOLD)
    elif form == "always trains":
        cv = np.where(EVERYTHING < 50, -1, FOLD)
        pairs = pairs_of(cv)
    elif form == "bootstrap":
        draws = np.random.default_rng(0).integers(0, ROWS, (3, ROWS))
        cv = pairs = [(train, np.setdiff1d(EVERYTHING, train)) for train in draws]
    else:
        pairs = list(SPLITTERS[form].split(X, y > 0.5))
        cv = pairs if (form, kind) == ("stratified", "linear") else SPLITTERS[form]
    checked(kind, X, y, cv=cv, pairs=pairs, settings={"groups": groups, "seed": 5})


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("refit", [True, False])
def test_one_hold_out(refit, kind):
    X, y = problem(kind)
    cv = checked(kind, X, y, cv=FOLD == 0, pairs=pairs_of(FOLD)[:1], settings={"refit": refit})
    assert np.isnan(cv.stderr).all()
    assert cv.lam_1se == cv.best_lam
    for model in (cv.best, cv.path):
        assert_promise(model, X, y, sample_weight=refit | (FOLD != 0))


@pytest.mark.parametrize("kind", ["targets", "multilabel"])
def test_a_lam_per_target(kind):
    X, y = problem(kind)
    y[:, 1] = np.random.default_rng(0).permutation(y[:, 1])
    cv = checked(kind, X, y, settings={"per_target": True})
    assert np.array_equal(cv.best_lam, GRID[cv.scores.argmin(0)])
    assert np.array_equal(cv.best.lam, cv.best_lam)
    assert np.array_equal(cv.best_1se.lam, cv.lam_1se)
    assert cv.best_lam[1] > cv.best_lam[0]
    assert_promise(cv.best, X, y)
    assert_promise(cv.best_1se, X, y)


def test_a_lam_for_each_of_thousands_of_targets():
    X, _ = problem("linear")
    rng = np.random.default_rng(1)
    y = X @ rng.normal(size=(COLUMNS, 2001)) * rng.random(2001) ** 3 + rng.normal(size=(ROWS, 2001))
    cv = jaxreg.cross_validate(
        X, y, GRID, family="linear", cv=FOLD, per_target=True, block_bytes=1 << 24
    )
    some = [0, 1, 700, 1500, 2000]
    expected = brute_force(X, y[:, some], GRID, "linear", pairs_of(FOLD), "mse")
    assert_allclose(cv.fold_scores[..., some], expected, rtol=1e-9)
    for k in some:
        assert_near(cv.best.theta[k], reference.optimum(X, y[:, k], cv.best_lam[k], "linear"), 1e-9)


@pytest.mark.parametrize("kind", ["targets", "one-vs-all"])
def test_small_blocks_change_nothing(kind):
    checked(kind, *problem(kind), settings={"block_bytes": 1 << 13})


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("layout", ["wide", "wide standardized", "sparse"])
def test_wide_and_sparse_folds(layout, kind):
    if layout == "sparse":
        X, y = problem(kind)
        checked(kind, sparse.csr_array(np.where(np.abs(X) > 1, X, 0)), y)
    else:
        X, y = problem(kind, rows=40, columns=350)
        checked(kind, X, y, cv=FOLD[:40], standardize=layout != "wide")


def checked_leave_one_out(kind, X, y, lams, **options):
    weights = options.get("sample_weight", np.ones(len(y)))
    pairs = pairs_of(np.where(weights > 0, np.arange(len(y)), -1))
    family = FAMILY[kind]
    cv = jaxreg.cross_validate(X, y, lams, family=family, cv="loo", **options)
    expected = brute_force(X, y, lams, family, pairs, cv.metric, **options)
    expected = expected.mean(2) if expected.ndim == 3 else expected
    means, tol = np.average(expected, 0, weights[weights > 0]), score_tolerance(family, X.dtype)
    assert_allclose(cv.scores, means, rtol=tol)
    assert_allclose(cv.fold_scores / means, expected / means, rtol=10 * tol, atol=tol)
    return cv


FEW = 24
TINY_GRID = [10, 1e-4, 1e-12, 0]


@pytest.mark.parametrize(
    "name",
    ["plain", "leverage 1", "outlier", "duplicates", "scales", "sparse", "square", "wide", "twins"],
)
def test_leave_one_out_down_to_no_penalty(name, dtype):
    columns = {"square": FEW - 1, "wide": 39, "twins": 39}.get(name, COLUMNS)
    X, y = problem("linear", dtype, FEW, columns)
    if name in ("leverage 1", "sparse"):
        X[:, 0], X[:, 1] = np.arange(FEW) == 3, 50 * (np.arange(FEW) == 9)
    elif name == "outlier":
        X[3, 0] = 1e6
    elif name == "duplicates":
        X[:, 0], X[:, 1] = X[:, 2], 3.3
    elif name == "scales":
        X = ((X + 10) * np.logspace(-6, 6, COLUMNS)).astype(dtype)
    elif name == "twins":
        X[:4] = X[4:8]
    checked_leave_one_out("linear", sparse.csr_array(X) if name == "sparse" else X, y, TINY_GRID)


@pytest.mark.parametrize("columns", [COLUMNS, 39])
@pytest.mark.parametrize("name", ["sample_weight", *OPTIONS])
def test_leave_one_out_with_an_option(name, columns):
    X, y = problem("linear", rows=FEW, columns=columns)
    value = {
        "sample_weight": WEIGHTS[:FEW],
        "offset": OPTIONS["offset"][:FEW],
        "penalty_factor": np.r_[0, np.logspace(-2, 2, columns - 1)],
    }.get(name, OPTIONS.get(name))
    checked_leave_one_out("linear", X, y, GRID, **{name: value})


@pytest.mark.parametrize("kind", ["targets", "binary"])
def test_leave_one_out_for_other_kinds_of_y(kind):
    checked_leave_one_out(kind, *problem(kind, rows=FEW), GRID)


def test_leave_one_out_on_whole_numbers():
    X, y = problem("linear", rows=FEW)
    cv = checked_leave_one_out("linear", np.round(3 * X).astype(int), y.astype(int), GRID)
    assert len(set(cv.scores)) == len(GRID)


@pytest.mark.parametrize(("lams", "advice"), [(GRID * 1e6, "smaller"), (GRID * 1e-6, "larger")])
def test_the_best_lam_at_the_end_of_a_given_grid_warns(lams, advice):
    X, y = problem("linear")
    with pytest.warns(UserWarning, match=f"end of the grid; try {advice}"):
        jaxreg.cross_validate(X, y, lams, family="linear", cv=FOLD)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["linear", "binary"])
def test_the_default_grid_extends_to_reach_a_faint_column(kind):
    X, y = problem(kind)
    X[:, 0] = 3e-3 * (y + 0.4 * X[:, 0])
    cv = checked(kind, X, y, None)
    assert (np.diff(cv.lams) < 0).all()
    assert cv.best_lam < jaxreg.sweep(X, y, family=FAMILY[kind]).lam.min()
    wider = brute_force(X, y, np.logspace(-10, 2, 13), FAMILY[kind], pairs_of(FOLD), cv.metric)
    assert cv.scores.min() <= 1.01 * wider.mean(0).min()
    assert_promise(cv.path, X, y)


@pytest.mark.filterwarnings("error")
def test_the_default_grid_stops_growing_once_the_classes_are_separated():
    X, y = problem("binary")
    X[:, 0] += 12 * y
    cv = jaxreg.cross_validate(X, y, family="logistic", cv=FOLD)
    assert cv.best_lam == cv.lams[-1]
    assert cv.path.cost[-1] < 1e-6 < cv.path.cost[-9]
    assert_promise(cv.path, X, y)
    labels = np.c_[y, EVERYTHING % 2]
    each = jaxreg.cross_validate(X, labels, family="logistic", cv=FOLD, per_target=True)
    assert each.best_lam[0] == each.lams[-1] == pytest.approx(cv.lams[-1])


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_default_grid_follows_the_scale_of_the_data(scale):
    X, y = problem("linear")
    plain, scaled = (jaxreg.cross_validate(a, y, family="linear", cv=FOLD) for a in (X, scale * X))
    assert plain.lams.min() < plain.best_lam < plain.lams.max()
    assert_allclose(scaled.lams, scale**2 * plain.lams)
    assert_allclose(scaled.scores, plain.scores)


@pytest.mark.parametrize("order", [1, -1])
def test_the_one_standard_error_rule_picks_the_stronger_penalty(order):
    X, y = problem("linear")
    lams = np.logspace(-2, 4, 32)[::order]
    cv = jaxreg.cross_validate(X, y, lams, family="linear", cv=FOLD)
    best = cv.scores.argmin()
    assert cv.lam_1se == lams[cv.scores <= cv.scores[best] + cv.stderr[best]].max() > cv.best_lam


@pytest.mark.parametrize("kind", ["one-vs-all", "softmax"])
def test_a_class_that_is_missing_from_a_fold(kind, dtype):
    X, y = problem(kind, dtype)
    y = y % 2
    y[np.flatnonzero(FOLD == 0)[0]] = 2
    with pytest.warns(jaxreg.ConvergenceWarning, match="class is missing"):
        cv = jaxreg.cross_validate(X, y, GRID, family=FAMILY[kind], cv=FOLD)
    assert list(cv.best.classes) == [0, 1, 2]
    assert_promise(cv.best, X, y)
    expected = brute_force(X, y, GRID, FAMILY[kind], pairs_of(FOLD), "log_loss")
    assert_allclose(cv.fold_scores[1:], expected[1:], rtol=score_tolerance(FAMILY[kind], dtype))
    # The one row costs at most −log 1e-15, and the other classes are still learned.
    assert_allclose(cv.fold_scores[0], expected[0], atol=35 / np.sum(FOLD == 0))
    assert cv.best_lam == GRID[expected.mean(0).argmin()]


def test_labels_sorted_by_class_give_useful_folds():
    X, y = problem("one-vs-all")
    order, options = y.argsort(), {"family": "logistic", "cv": 3}
    mixed = jaxreg.cross_validate(X, y, GRID, **options)
    ordered = jaxreg.cross_validate(X[order], y[order], GRID, **options)
    assert_allclose(ordered.scores, mixed.scores, rtol=0.1)


@pytest.mark.parametrize("kind", ["linear", "binary"])
def test_path_refit_and_single_fit_agree_under_large_weights(kind, dtype):
    X, y = problem(kind, dtype)
    options = {"sample_weight": 1e11 * WEIGHTS}
    cv = checked(kind, X, y, 1e11 * GRID, **options)
    single = jaxreg.fit(X, y, cv.best_lam, family=FAMILY[kind], **options)
    for model in (cv.best, cv.path, single):
        assert_promise(model, X, y, **options)
    assert_near(cv.best.theta, single.theta, 10 * score_tolerance(FAMILY[kind], dtype))


def test_a_constant_target_does_not_spoil_the_choice():
    X, y = problem("targets")
    y[:, 1] = 2.5
    options = {"family": "linear", "cv": FOLD, "metric": "r2"}
    cv = jaxreg.cross_validate(X, y, GRID, **options)
    others = brute_force(X, y[:, ::2], GRID, "linear", pairs_of(FOLD), "r2").mean((0, 2))
    assert np.isfinite(cv.scores).all()
    assert cv.best_lam == GRID[others.argmax()]


def test_a_path_fitted_later_ignores_changes_to_the_callers_arrays():
    X, y = problem("linear")
    arrays = X.copy(), y.copy(), WEIGHTS.copy()
    cv = jaxreg.cross_validate(*arrays[:2], GRID, family="linear", cv=FOLD, sample_weight=arrays[2])
    for array in arrays:
        array[::2] = 1
    assert_promise(cv.path, X, y, sample_weight=WEIGHTS)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_fill_value_in_rows_of_no_weight(form, standardize):
    X, y = problem("binary", np.float32)
    X[:, 2] *= 10
    options = {"sample_weight": WEIGHTS, "standardize": standardize}
    clean = jaxreg.sweep(form(X), y, family="logistic", **options)
    X[WEIGHTS == 0, 2] = 9.97e36
    assert_promise(checked("binary", form(X), y, **options).path, X, y, **options)
    assert_allclose(jaxreg.sweep(form(X), y, family="logistic", **options).lam, clean.lam, 1e-5)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"offset": WEIGHTS}])
def test_leave_one_out_r2_of_a_constant_target(options):
    X, y = problem("targets")
    y[:, 1] = 3

    def scores(y, **more):
        settings = {"family": "linear", "cv": "loo", "metric": "r2", **options, **more}
        return jaxreg.cross_validate(X, y, GRID, **settings).scores

    each = scores(y, per_target=True)
    assert_allclose(each[:, 1], 0 if options else 1, atol=0.01)
    assert_allclose(scores(y), each.mean(1), rtol=1e-9)
    with pytest.raises(ValueError, match="no λ can be chosen"):
        scores(y[:, 1])
