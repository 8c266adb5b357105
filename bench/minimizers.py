"""Time `jaxreg.minimize` beside SciPy and Optimistix: python -m bench.minimizers

The problem is regularized logistic regression in float64, alone and as a batch of 10 classes × 20
values of λ. jaxreg and SciPy stop at the same gradient bound. Optimistix has no such bound, so it
gets a step tolerance, and each row reports the worst gap (J − J*)/J* that its answers leave.
"""

import argparse
import statistics
import time

import jax
import numpy as np
import optimistix
import scipy.optimize
import scipy.special

import jaxreg

GTOL, STEP_TOL, MAX_ITER = 1e-6, 1e-5, 2000
SCIPY = {"lbfgs": ("L-BFGS-B", {"ftol": 0}), "bfgs": ("BFGS", {}), "cg": ("CG", {})}
OPTIMISTIX = {"lbfgs": optimistix.LBFGS, "bfgs": optimistix.BFGS, "cg": optimistix.NonlinearCG}


def problems(rows, columns):
    """Correlated columns, and a 0/1 target and a λ for each of the 200 fits."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    scores = X @ rng.normal(size=(columns, 10)) / columns**0.5 + rng.gumbel(size=(rows, 10))
    targets = np.eye(10)[scores.argmax(1)].T
    return X, np.repeat(targets, 20, axis=0), np.tile(np.geomspace(0.1, 100, 20), 10)


def cost_and_gradient(theta, X, y, lam):
    z = theta[0] + X @ theta[1:]
    cost = np.logaddexp(0, z).sum() - y @ z + lam / 2 * theta[1:] @ theta[1:]
    error = scipy.special.expit(z) - y
    return cost / len(y), np.append(error.sum(), error @ X + lam * theta[1:]) / len(y)


def optimum(X, y, lam):
    """J*, by Newton's method from SciPy's answer."""
    theta, A = with_scipy("lbfgs")(X, y[None], [lam])[0], np.c_[np.ones(len(X)), X]
    for _ in range(3):
        h = scipy.special.expit(A @ theta)
        hessian = (A.T * (h * (1 - h))) @ A + lam * np.diag(np.arange(len(theta)) > 0)
        theta -= np.linalg.solve(hessian / len(X), cost_and_gradient(theta, X, y, lam)[1])
    return cost_and_gradient(theta, X, y, lam)[0]


def with_scipy(method):
    name, extra = SCIPY[method]
    options = {"gtol": GTOL, "maxiter": MAX_ITER, **extra}

    def fit(X, y, lam):
        start = np.zeros(X.shape[1] + 1)
        return scipy.optimize.minimize(
            cost_and_gradient, start, (X, y, lam), name, jac=True, options=options
        ).x

    return lambda X, Y, lams: [fit(X, y, lam) for y, lam in zip(Y, lams, strict=True)]


def with_jaxreg(method):
    def fit(X, y, lam):
        start, args = np.zeros(X.shape[1] + 1), (X, y, lam)
        return jaxreg.minimize(
            jaxreg.logistic_cost, start, args, method=method, gtol=GTOL, max_iter=MAX_ITER
        ).theta

    return compiled(fit)


def with_optimistix(method):
    solver = OPTIMISTIX[method](rtol=STEP_TOL, atol=STEP_TOL)

    def cost(theta, args):
        return jaxreg.logistic_cost(theta, *args)

    def fit(X, y, lam):
        start, args = jax.numpy.zeros(X.shape[1] + 1), (X, y, lam)
        return optimistix.minimise(cost, solver, start, args, max_steps=MAX_ITER, throw=False).value

    return compiled(fit)


def compiled(fit):
    @jax.jit
    def fit_all(X, Y, lams):
        if len(lams) == 1:
            return fit(X, Y[0], lams[0])[None]
        return jax.vmap(fit, (None, 0, 0))(X, Y, lams)

    return fit_all


def measure(fit_all, X, Y, lams, best):
    """Seconds for the first call, the median of the warm calls, and the worst gap."""
    jax.clear_caches()
    seconds = []
    while len(seconds) < 4 or (len(seconds) < 50 and sum(seconds[1:]) < 0.3):
        start = time.perf_counter()
        thetas = np.asarray(fit_all(X, Y, lams))
        seconds.append(time.perf_counter() - start)
    costs = [cost_and_gradient(t, X, y, lam)[0] for t, y, lam in zip(thetas, Y, lams, strict=True)]
    return seconds[0], statistics.median(seconds[1:]), max(costs / best - 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--methods", nargs="+", choices=SCIPY, default=list(SCIPY))
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    X, Y, lams = problems(options.rows, options.columns)
    best = np.array([optimum(X, y, lam) for y, lam in zip(Y, lams, strict=True)])
    libraries = {"SciPy": with_scipy, "jaxreg": with_jaxreg, "Optimistix": with_optimistix}

    print("| fits | method | library | first call, ms | warm, ms | warm speed / SciPy's | gap |")
    print("|---|---|---|---|---|---|---|")
    for fits in (slice(6, 7), slice(None)):
        for method in options.methods:
            warm = {}
            for name, library in libraries.items():
                first, warm[name], gap = measure(
                    library(method), X, Y[fits], lams[fits], best[fits]
                )
                print(
                    f"| {len(lams[fits])} | {method} | {name} | {first * 1e3:,.1f} "
                    f"| {warm[name] * 1e3:,.2f} | {warm['SciPy'] / warm[name]:.1f} | {gap:.0e} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
