"""The front door in two processes of two devices each, on loopback. Both run every test.

Start `python -m tests.distributed.two_processes PROCESS PORT` for PROCESS 0 and 1.
"""

import functools
import sys

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from jax._src.lib import _jax
from jax.experimental.multihost_utils import process_allgather
from sklearn.model_selection import KFold, TimeSeriesSplit

import jaxreg
from tests.distributed.problems import (
    GROUPS,
    LABELS,
    LAMS,
    OFFSET,
    ROWS,
    TARGETS,
    WEIGHTS,
    X,
    assert_same_model,
    assert_same_search,
    ignore_grid_ends,
    run_suite,
)

pytestmark = ignore_grid_ends
CUT = 637


@pytest.fixture
def mesh():
    return jax.sharding.Mesh(jax.devices()[::-1], ("rows",))


def either(first, second):
    return second if jax.process_index() else first


def own(array, cut=CUT):
    return either(array[:cut], array[cut:])


def test_classes_and_folds_are_those_of_all_rows(mesh):
    order = LABELS.argsort(kind="stable")  # The second process then holds a single class.
    data, labels, cut = X[order], LABELS[order], np.count_nonzero(LABELS != "cricket")
    options = {"family": "logistic", "cv": 3, "class_weight": "balanced"}
    text = own(labels, cut).astype(either(str, object))
    got = jaxreg.cross_validate(own(data, cut), text, LAMS, mesh=mesh, **options)
    assert_same_search(got, jaxreg.cross_validate(data, labels, LAMS, **options))


@pytest.mark.parametrize(
    ("per_row", "options"),
    [
        ({"groups": GROUPS.astype(str), "offset": OFFSET}, {"cv": 3, "lams": None}),
        ({"cv": GROUPS % 4 - 1}, {"metric": "r2", "per_target": True}),
        ({"cv": GROUPS < 10}, {"refit": False}),
        ({}, {"cv": "loo"}),
        ({}, {"cv": TimeSeriesSplit(2)}),
    ],
    ids=["groups", "ids", "hold-out", "loo", "splitter"],
)
def test_every_kind_of_cv(mesh, per_row, options):
    per_row = {"X": X, "y": TARGETS, "sample_weight": WEIGHTS} | per_row
    options = {"family": "linear", "lams": LAMS} | options
    got = jaxreg.cross_validate(**{k: own(v) for k, v in per_row.items()}, mesh=mesh, **options)
    expected = jaxreg.cross_validate(**per_row, **options)
    assert_same_search(got, expected)
    if jax.process_index() == 0:  # One process alone may ask, as when it saves the result.
        assert_same_model(got.path, expected.path)
        assert_same_model(got.best_1se, expected.best_1se)


def test_no_seed_is_one_seed_for_all(mesh):
    got = jaxreg.cross_validate(
        own(X), own(TARGETS), LAMS, family="linear", cv=3, seed=None, mesh=mesh
    )
    first, second = process_allgather(got.fold_scores)
    np.testing.assert_array_equal(first, second)


def test_a_process_may_have_no_rows(mesh):
    rows = either(slice(0), slice(CUT))
    got = jaxreg.fit(X[rows], TARGETS[rows], 1.0, family="linear", mesh=mesh)
    assert_same_model(got, jaxreg.fit(X[:CUT], TARGETS[:CUT], 1.0, family="linear"))


@pytest.mark.parametrize("form", ["global", "whole", "own"])
def test_a_global_array(mesh, form):
    def spread(array):
        with jax.enable_x64(True):
            sharding = jax.NamedSharding(mesh, jax.P("rows"))
            return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    held = either(slice(ROWS // 2, None), slice(ROWS // 2))  # The mesh is in reverse order.
    y = {"global": spread(TARGETS), "whole": TARGETS, "own": TARGETS[held]}[form]
    got = jaxreg.fit(spread(X), y, 1.0, family="linear")
    assert_same_model(got, jaxreg.fit(X, TARGETS, 1.0, family="linear"))


def test_frames_need_the_same_levels(mesh):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "side": np.arange(ROWS) < CUT})
    frame["side"] = frame["side"].map({True: "left", False: "right"})
    y = pd.DataFrame(TARGETS, columns=["p", "q", "r"])
    options = {"family": "linear", "penalty_factor": {"b": 0.0}}
    with pytest.raises(ValueError, match=r"text levels of X.*categorical"):
        jaxreg.fit(own(frame), own(y), 1.0, mesh=mesh, **options)
    frame = frame.astype({"side": "category"})
    got = jaxreg.fit(own(frame), own(y), 1.0, mesh=mesh, **options)
    assert got.feature_names == ("a", "b", "side=left", "side=right")
    assert_same_model(got, jaxreg.fit(frame, y, 1.0, **options))


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("X has a missing value", {"X": X[CUT:] * np.nan}),
        ("X must be 2-D", {"X": X[CUT:, 0]}),
        ("sparse X", {"X": scipy.sparse.csr_array(X[CUT:])}),
        ("number of columns of X", {"X": X[CUT:, 1:]}),
        ("process 1: y has 362 rows, but X has 363", {"y": LABELS[CUT + 1 :]}),
        ("y has a missing value at row 637", {"y": [None, *LABELS[CUT + 1 :]]}),
        ("one type", {"y": GROUPS[CUT:]}),
        ("numbers or text", {"y": [{1}] * (ROWS - CUT)}),
        ("sample_weight must be the same", {"sample_weight": WEIGHTS[CUT:]}),
        ("lams must be the same", {"lams": [1.0]}),
        ("fit_intercept must be the same", {"fit_intercept": 1}),
        ("block_bytes must be a positive", {"block_bytes": -1}),
        ("progress must be", {"progress": "yes"}),
        ("fixed random_state", {"cv": KFold(3, shuffle=True)}),
        ("n_splits", {"cv": KFold(ROWS + 1)}),
    ],
)
def test_bad_input_in_one_process_raises_in_both(mesh, message, changes):
    arguments = {"X": own(X), "y": own(LABELS), "lams": LAMS, "cv": KFold(3)} | either({}, changes)
    with pytest.raises((ValueError, TypeError), match=message):
        jaxreg.cross_validate(**arguments, family="logistic", mesh=mesh)


if __name__ == "__main__":
    process, port, *options = sys.argv[1:]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    # gloo listens on the host's own address, and JAX has no public setting for it.
    _jax.make_gloo_tcp_collectives = functools.partial(
        _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
    )
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(process),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    run_suite(__file__, ["-x", *options])
