"""A classifier's regions in the plane, under the data."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.sparse

from jaxreg.api.arrays import as_matrix, check_values
from jaxreg.api.frames import as_frame, encode_frame
from jaxreg.api.inputs import check_rows
from jaxreg.api.labels import match_labels
from jaxreg.api.model import Model
from jaxreg.objective.families import FAMILIES
from jaxreg.objective.features import polynomial_features
from jaxreg.plot.axes import Axes, axes_or_new, legend

_POINTS = 200


def decision_boundary(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    degree: int | None = None,
    transform: Callable[[np.ndarray], Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Shade the predicted class over the two columns of X, and mark its rows by their label y.

    If the model was fitted on `polynomial_features(X, degree)`, pass that `degree`. For any other
    features, pass the `transform` that makes them from an m × 2 array; it runs after `degree`.
    """
    if model.classes is None or model.setup.multilabel or model.is_path:
        raise ValueError("decision_boundary needs one model that predicts one class per row")
    points, names = _read_plane(X, model, mapped=degree is not None or transform is not None)
    low, high = points.min(0), points.max(0)
    pad = np.where(high > low, 0.07 * (high - low), 1)
    across, up = np.linspace(low - pad, high + pad, _POINTS).T
    grid: Any = np.stack(np.meshgrid(across, up), -1).reshape(-1, 2)
    if degree is not None:
        with jax.enable_x64(True):
            grid = np.asarray(polynomial_features(grid, degree))
    z = model.decision_function(grid if transform is None else transform(grid), offset=0)
    z = (z if z.ndim == 2 else np.stack([-z, z], -1)).T.reshape(-1, _POINTS, _POINTS)

    ax = axes_or_new(ax)
    second, first = np.sort(z, axis=0)[-2:]
    for k, margin in enumerate(z):
        # The lead over the best rival is smooth, so its contour has no staircase.
        lead = margin - np.where(margin == first, second, first)
        if lead.max() > 0:
            ax.contourf(across, up, lead, [0, lead.max()], colors=f"C{k}", alpha=0.15)
            if lead.min() < 0:
                ax.contour(across, up, lead, [0], colors="0.25", linewidths=1)
    x1, x2 = points.T
    if y is None:
        ax.scatter(x1, x2, s=16, color="0.3")
    else:
        codes = match_labels(y, FAMILIES[model.family], model.classes, multilabel=False)
        check_rows(codes, "y", len(points))
        dots = [
            ax.scatter(x1[codes == k], x2[codes == k], 16, f"C{k}", marker=_marker(k))
            for k in range(len(z))
        ]
        legend(ax, dots, model.classes.tolist(), loc="upper right")
    ax.set_xlabel(names[0], parse_math=False, usetex=False)
    ax.set_ylabel(names[1], parse_math=False, usetex=False)
    return ax


def _marker(k: int) -> str:
    return "o^sDv"[(k + k // 10) % 5]  # The colours repeat after ten classes.


def _read_plane(X: Any, model: Model, mapped: bool) -> tuple[np.ndarray, list[str]]:
    frame, schema, names = as_frame(X), model.setup.schema, ["x1", "x2"]
    if frame is not None and schema is not None and not mapped:
        X, names = encode_frame(frame, schema), list(schema.feature_names)
    elif frame is not None:
        names = [str(name) for name in frame.columns]
    X = as_matrix(X)
    if X.shape[1] != 2 or not (mapped or model.coef.shape[-1] == 2):
        raise ValueError(
            f"X has {X.shape[1]} columns and the model {model.coef.shape[-1]}; pass the two "
            "original columns, with the degree= or transform= that made the model's from them"
        )
    check_values(X, "X")
    return np.asarray(X.toarray() if scipy.sparse.issparse(X) else X, np.float64), names
