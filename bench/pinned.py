"""Each workload's peers, fastest first, at the best settings that a search on 2 cores found.

The search covered solvers, two processes against two BLAS threads, and tolerances; paths are
warm-started. Peers that were plainly behind were only sampled. To search again, edit and run
`python -m bench NAME --peers all`, which tightens any tolerance that falls short.
"""

from typing import Any

from bench.entries import Entry


def loop(solver: str, tol: float, **more: Any) -> Entry:
    return Entry("LogisticRegression", solver=solver, tol=tol, **more, max_iter=10_000)


def built_in(solver: str, tol: float) -> Entry:
    return Entry("LogisticRegressionCV", solver=solver, tol=tol, n_jobs=2, max_iter=10_000)


PLAIN = Entry("vmap(optax.lbfgs)")

TUNED = {
    "ova": [
        loop("newton-cholesky", 1e-5, n_jobs=2),
        Entry("glum", n_jobs=2, gradient_tol=1e-4),
        PLAIN,
    ],
    "cv-tall": [
        built_in("newton-cholesky", 1e-2),
        Entry("glum", n_jobs=2, gradient_tol=3e-4),
        Entry("glmnet", n_jobs=2, thresh=7e-8),
        PLAIN,
    ],
    "softmax": [loop("newton-cg", 5e-6), PLAIN],
    "ridge-loo": [Entry("RidgeCV", gcv_mode="svd")],
    "ridge-targets": [Entry("himalaya", n_targets_batch=1000, n_alphas_batch=5)],
    "cv-wide": [built_in("lbfgs", 2e-7), Entry("glmnet", n_jobs=2, thresh=1e-12), PLAIN],
    "cv-sparse": [built_in("newton-cg", 1e-7), Entry("glmnet", n_jobs=2, thresh=1e-10)],
    "sparse-large": [loop("newton-cg", 1e-6, n_jobs=2, pieces=2)],
    "cv-small": [
        Entry("glmnet", thresh=1e-8),
        Entry("glum", n_jobs=2, gradient_tol=1e-3),
        loop("newton-cholesky", 1e-3, n_jobs=2),
        built_in("newton-cholesky", 1e-2),
        PLAIN,
    ],
    "single": [loop("newton-cg", 2e-5), loop("newton-cholesky", 1e-4), PLAIN],
}

AT_DEFAULTS = {
    name: Entry("LogisticRegressionCV" if name.startswith("cv-") else tuned[0].name)
    for name, tuned in TUNED.items()
}
