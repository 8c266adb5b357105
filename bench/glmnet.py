"""R's glmnet as a peer. R starts and reads the data before the clock does."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

from bench.job import Contender, Fit, Job


@cache
def available() -> bool:
    command = ["Rscript", "-e", "library(glmnet)"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def glmnet(job: Job, n_jobs: int = 1, thresh: float = 1e-7) -> Contender:
    folder = tempfile.TemporaryDirectory()
    X, Y = job.X, job.targets()
    folds = np.zeros(len(Y)) if job.folds is None else job.folds
    arrays = dict(X=X, Y=Y, shape=X.shape, lams=job.lams, folds=folds, ids=job.fold_ids)
    if sparse.issparse(X):
        entries = X.tocoo()
        arrays.update(X=entries.data, rows=entries.row, columns=entries.col)
    for name, array in arrays.items():
        np.asarray(array, float).T.tofile(Path(folder.name, name))
    script = Path(__file__).with_suffix(".R")
    command = ["Rscript", str(script), folder.name, str(n_jobs), str(thresh)]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(request: str | None) -> None:
        if request:
            print(request, file=server.stdin, flush=True)
        if server.stdout.readline() != "ready\n":
            raise RuntimeError("R stopped")

    def fits(_: None) -> Iterator[Fit]:
        ask("save")
        with folder:
            theta = np.fromfile(Path(folder.name, "theta"))
        theta = theta.reshape(len(job.fold_ids), Y.shape[1], len(job.lams), -1)
        for fold in job.fold_ids:
            yield from (Fit(lam, theta[fold, :, i], fold) for i, lam in enumerate(job.lams))

    ask(None)
    return Contender(lambda: ask("run"), fits)
