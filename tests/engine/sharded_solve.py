"""`solve` with the rows on four simulated devices. A program, since the count is set at start."""

import math
import re

import jax
import numpy as np
from jax.sharding import AxisType

from jaxreg import Status, solve
from tests import reference

ROWS, COLUMNS = 2004, 5


def assert_only_sums_cross(compiled):
    pattern = r"= (.*) (all-reduce|all-gather|all-to-all|collective-permute)(?:-start)?\("
    collectives = re.findall(pattern, compiled.as_text())
    assert {kind for _, kind in collectives} == {"all-reduce"}, collectives
    for shapes, _ in collectives:
        for shape in re.findall(r"\[([\d,]+)\]", shapes):
            assert math.prod(map(int, shape.split(","))) < ROWS // 4, shapes


def main():
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 4)
    rng = np.random.default_rng(0)
    X = np.float32(rng.normal(size=(ROWS, COLUMNS)) + 2)
    y = np.float32(X[:, 0] - 2 > rng.logistic(size=ROWS))
    weights = np.float32(np.arange(ROWS) >= 600)  # the first device has no row that counts
    options = {"sample_weight": weights, "standardize": True}
    direction = rng.normal(size=X.shape)

    def exact(h, lam=30):
        return reference.optimum(X + h * direction, y, lam, "logistic", **options)

    def fit(X, lam):
        return solve(X, y, lam, family="logistic", **options)

    for kind in (AxisType.Auto, AxisType.Explicit):
        mesh = jax.make_mesh((4,), ("rows",), axis_types=(kind,))
        by_rows = jax.NamedSharding(mesh, jax.P("rows"))
        split = jax.device_put(X, by_rows)
        if kind == AxisType.Explicit:
            np.testing.assert_allclose(fit(split, 30.0).theta, exact(0), atol=1e-3)
            spoilt = jax.device_put(np.r_[X[:-1], X[:1] * np.nan], by_rows)
            assert fit(spoilt, 30.0).status == Status.BAD_INPUT

        gradient = jax.jit(jax.grad(lambda X, lam: fit(X, lam).theta.sum(), (0, 1)))
        compiled = gradient.lower(split, 30.0).compile()
        by_X, by_lam = compiled(split, 30.0)
        assert_only_sums_cross(compiled)
        assert by_X.sharding.is_equivalent_to(by_rows, 2)
        expected = (exact(1e-5) - exact(-1e-5)).sum() / 2e-5
        np.testing.assert_allclose((np.asarray(by_X) * direction).sum(), expected, rtol=2e-3)
        np.testing.assert_allclose(by_lam, (exact(0, 30.1) - exact(0, 29.9)).sum() / 0.2, rtol=2e-3)


if __name__ == "__main__":
    main()
