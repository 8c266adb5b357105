"""Small models of every kind, with arbitrary coefficients, made without fitting."""

import numpy as np

from jaxreg.api.inputs import read_dataset
from jaxreg.api.model import Model

_rng = np.random.default_rng(0)
X = _rng.normal(size=(30, 2))
LABELS = np.array(["ant", "bee", "cat"] * 10)
KINDS = {
    "linear": ("linear", _rng.normal(size=30)),
    "targets": ("linear", _rng.normal(size=(30, 3))),
    "binary": ("logistic", LABELS == "bee"),
    "ova": ("logistic", LABELS),
    "multilabel": ("logistic", _rng.integers(2, size=(30, 3))),
    "softmax": ("softmax", LABELS),
}


def known_model(kind, path=False, X=X, y=None, **keywords):
    family, labels = KINDS[kind]
    data = read_dataset(X, labels if y is None else y, family=family, **keywords)
    count = 4 if path else 1
    fits = (count, 1 if family == "softmax" else data.outputs)
    return Model.from_fit(
        data,
        theta=np.random.default_rng(1).normal(size=(count, data.outputs, data.X.shape[1] + 1)),
        lam=np.arange(count, 0, -1),
        cost=np.ones(fits),
        status=np.zeros(fits, int),
        iterations=np.ones(fits, int),
        path=path,
    )
