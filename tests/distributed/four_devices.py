"""The front door on four simulated devices: `python -m tests.distributed.four_devices`."""

import contextlib
import re
import sys

import jax
import numpy as np
import pytest
import scipy.sparse
from jax._src import compiler
from jax.sharding import AxisType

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


@pytest.fixture(scope="module", autouse=True)
def programs():
    """The name, lowered text and compiled text of every program that has run so far."""
    seen, original = [], compiler.compile_or_get_cached

    def record(backend, module, *args, **kwargs):
        lowered = str(module)
        executable = original(backend, module, *args, **kwargs)
        (compiled,) = executable.hlo_modules()
        seen.append((compiled.name, lowered, compiled.to_string()))
        return executable

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler, "compile_or_get_cached", record)
        yield seen


def make_mesh(shape=(4,), kind=AxisType.Explicit):
    return jax.make_mesh(shape, ("rows", "other")[: len(shape)], (kind,) * len(shape))


def shard(array, mesh, *spec):
    with jax.enable_x64(True):
        return jax.device_put(array, jax.NamedSharding(mesh, jax.P(*spec)))


@pytest.mark.parametrize("in_context", [False, True])
@pytest.mark.parametrize(
    ("shape", "kind", "spec"),
    [
        ((4,), AxisType.Explicit, "rows"),
        ((4,), AxisType.Auto, "rows"),
        ((2, 2), AxisType.Explicit, "rows"),
        ((2, 2), AxisType.Auto, ("other", "rows")),
    ],
)
def test_any_mesh_gives_the_answer_of_one_device(shape, kind, spec, in_context):
    mesh, y = make_mesh(shape, kind), TARGETS
    expected = jaxreg.fit(X, y, 1.0, family="linear")
    with jax.set_mesh(mesh) if in_context else contextlib.nullcontext():
        sharded = jaxreg.fit(shard(X, mesh, spec), shard(y, mesh, spec), 1.0, family="linear")
        assert_same_model(sharded, expected)
        assert_same_model(jaxreg.fit(X, y, 1.0, family="linear"), expected)
        assert jax.sharding.get_abstract_mesh().empty != in_context


@pytest.mark.parametrize("rows", [1, 3, 101])
@pytest.mark.parametrize("replicated", [False, True])
def test_any_row_count(rows, replicated):
    mesh, y = make_mesh(), TARGETS[:rows]
    data = shard(X[:rows], mesh) if replicated else X[:rows]
    centred = X[:rows] - X[:rows].mean(0)
    slopes = np.linalg.solve(centred.T @ centred + 2 * np.eye(5), centred.T @ y)
    model = jaxreg.fit(data, y, 2.0, family="linear", mesh=mesh)
    np.testing.assert_allclose(model.coef, slopes.T, atol=1e-10)


def test_dependent_columns_get_the_least_norm():
    dependent = np.column_stack([X[:, :4], 2 * X[:, 0]])
    slopes = np.linalg.lstsq(dependent - dependent.mean(0), TARGETS)[0]
    model = jaxreg.fit(dependent, TARGETS, 0.0, family="linear", mesh=make_mesh())
    np.testing.assert_allclose(model.coef, slopes.T, atol=1e-9)


def test_float32_softmax_on_a_sharded_array():
    data, options = X.astype(np.float32), {"family": "softmax", "standardize": True}
    path = jaxreg.sweep(shard(data, make_mesh(), "rows"), LABELS, LAMS, **options)
    assert_same_model(path, jaxreg.sweep(data, LABELS, LAMS, **options), 2e-3)


PAIRS = [(np.arange(0, 300 + 100 * i), np.arange(667, ROWS)) for i in range(3)]


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (TARGETS, {"cv": 3, "lams": None}),
        (TARGETS, {"cv": 3, "groups": GROUPS, "metric": "r2", "per_target": True}),
        (TARGETS, {"cv": "loo"}),
        (TARGETS, {"cv": PAIRS, "offset": OFFSET}),
        (TARGETS, {"cv": GROUPS < 10, "refit": False}),
        (LABELS, {"cv": 3, "class_weight": "balanced"}),
        (LABELS, {"cv": GROUPS % 3, "metric": "auc"}),
    ],
    ids=["grid", "groups", "loo", "pairs", "hold-out", "log-loss", "auc"],
)
def test_cross_validation(y, options):
    family = "linear" if y is TARGETS else "logistic"
    options = {"lams": LAMS, "family": family, "sample_weight": WEIGHTS} | options
    got = jaxreg.cross_validate(X, y, mesh=make_mesh(), **options)
    assert_same_search(got, jaxreg.cross_validate(X, y, **options))


@pytest.mark.parametrize("y", [TARGETS, LABELS], ids=["linear", "logistic"])
def test_small_blocks_give_the_same_answers(y):
    options = {"family": "linear" if y is TARGETS else "logistic", "cv": 3}
    got = jaxreg.cross_validate(X, y, LAMS, block_bytes=1, **options)
    assert_same_search(got, jaxreg.cross_validate(X, y, LAMS, **options))


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("mesh must be a jax.sharding.Mesh", lambda mesh: {"mesh": jax.devices()}),
        ("mesh must be a jax.sharding.Mesh", lambda mesh: {"mesh": mesh.abstract_mesh}),
        ("block_bytes must be a positive integer", lambda mesh: {"block_bytes": 0}),
        ("block_bytes must be a positive integer", lambda mesh: {"block_bytes": 1e9}),
        ("block_bytes must be a positive integer", lambda mesh: {"block_bytes": True}),
        ("sparse X", lambda mesh: {"X": scipy.sparse.csr_array(X), "mesh": mesh}),
        ("sharded by columns", lambda mesh: {"X": shard(X[:, :4], mesh, None, "rows")}),
        ("other devices", lambda mesh: {"X": shard(X, mesh, "rows"), "mesh": make_mesh((2,))}),
        (
            "NaN.* at row 700, column 2",
            lambda mesh: {"X": shard(np.where(X[700, 2] == X, np.nan, X), mesh, "rows")},
        ),
    ],
)
def test_bad_input(message, arguments):
    with pytest.raises(ValueError, match=message):
        jaxreg.fit(**{"X": X} | arguments(make_mesh()), y=TARGETS, lam=1.0, family="linear")


# The rest read the programs that the tests above have compiled.


def test_nothing_as_long_as_the_rows_crosses_devices(programs):
    collective = re.compile(
        r"= (.*?) (all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute)[-a-z]*\("
    )
    summing = set()
    for name, _, compiled in programs:
        for shapes, kind in collective.findall(compiled):
            sides = [int(n) for s in re.findall(r"\[([\d,]+)\]", shapes) for n in s.split(",")]
            if kind == "all-gather" and re.search("score_sums|leave_one_out", name):
                continue  # AUC and leave-one-out need each row's score on the host.
            # Widths and lanes are at most 32 here, and a device's rows at least 64.
            assert max(sides, default=1) < 64, f"{name}: {kind} of {shapes}"
            assert kind == "all-reduce" or "wave" not in name
            summing.add(name)
    assert any("wave" in name for name in summing)


def test_every_product_states_full_precision(programs):
    jaxreg.fit(np.tile(X[:20], 12), TARGETS[:20], 1.0, family="linear")  # In the row space.
    products = [
        (name, line)
        for name, lowered, _ in programs
        for line in lowered.splitlines()
        if "stablehlo.dot" in line
    ]
    assert any("wave" in name and "f32" in line for name, line in products)
    full = re.compile(r"\[HIGHEST, HIGHEST\]|lhs_precision_type = (f32|f64).* -> tensor<\S*\1>")
    assert not [(name, line) for name, line in products if not full.search(line)]


def test_a_wave_loops_on_the_device_without_the_host(programs):
    waves = [lowered for name, lowered, _ in programs if "wave" in name]
    assert waves
    for lowered in waves:
        assert "stablehlo.while" in lowered
        assert not re.search(r"callback|stablehlo\.(infeed|outfeed|send|recv)", lowered)


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 4)
    run_suite(__file__, sys.argv[1:])
