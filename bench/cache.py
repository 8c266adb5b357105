"""Slow answers kept on disk, in the user's cache folder, keyed by the data."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse

from bench.job import Job

FOLDER = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "jaxreg-bench")

Arrays = dict[str, np.ndarray]


def cached(name: str, job: Job, compute: Callable[[Job], Arrays]) -> Arrays:
    digest = hashlib.sha256(repr((job.X.shape, job.family, job.loo, job.per_target)).encode())
    parts = (job.X.data, job.X.indices, job.X.indptr) if sparse.issparse(job.X) else (job.X,)
    for array in (*parts, job.y, job.lams, job.folds):
        if array is not None:
            digest.update(np.ascontiguousarray(array))
    path = FOLDER / f"{name}-{digest.hexdigest()[:20]}.npz"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.npz")
        np.savez(draft, **compute(job))
        draft.replace(path)
    with np.load(path) as arrays:
        return dict(arrays)
