"""Coefficients and scores against λ, and the cost against the step."""

from typing import Any

import numpy as np

from jaxreg.api.model import Model
from jaxreg.api.results import CrossValidation
from jaxreg.plot.axes import Axes, axes_or_new, legend, scale_for_lams

_NAMED = 10
"""How many curves get a colour and a legend entry: the length of matplotlib's colour cycle."""


def coefficient_path(
    path: Model | CrossValidation, *, output: int | None = None, ax: Axes | None = None
) -> Axes:
    """Each slope against λ, with the ten largest named. `output` indexes the class or target."""
    model = path.path if isinstance(path, CrossValidation) else path
    if not model.is_path:
        raise ValueError("coefficient_path needs the result of sweep or cross_validate")
    order = model.lam.argsort()
    lams, slopes = model.lam[order], model.coef[order]
    if slopes.ndim == 3:
        slopes = slopes[:, _chosen(output, slopes.shape[1])]
    names = model.feature_names or [f"x{j + 1}" for j in range(slopes.shape[1])]
    largest = np.argsort(-abs(slopes).max(0), kind="stable")
    named, rest = largest[:_NAMED], largest[_NAMED:]

    ax = axes_or_new(ax)
    lines = ax.plot(lams, slopes[:, named], marker="." if len(lams) < 10 else None)
    if len(rest):
        # One broken line: thousands of separate ones take seconds to draw.
        broken = np.vstack([slopes[:, rest], np.full(len(rest), np.nan)]).T.ravel()
        ax.plot(np.tile(np.append(lams, np.nan), len(rest)), broken, c="0.8", lw=0.6, zorder=1)
    if isinstance(path, CrossValidation):
        best = path.best_lam[output or 0] if np.ndim(path.best_lam) else path.best_lam
        ax.axvline(best, color="0.3", linestyle="--", linewidth=1)
    legend(ax, lines, [names[j] for j in named], loc="upper left", bbox_to_anchor=(1, 1))
    scale_for_lams(ax, lams)
    ax.set_ylabel("coefficient")
    return ax


def cv_curve(cv: CrossValidation, *, output: int | None = None, ax: Axes | None = None) -> Axes:
    """The mean score ± one standard error against λ, with `best_lam` and `lam_1se` marked.

    With a λ per target, `output` indexes the target.
    """
    scores, stderr, best, simple = cv.scores, cv.stderr, cv.best_lam, cv.lam_1se
    if scores.ndim == 2:
        k = _chosen(output, scores.shape[1])
        scores, stderr, best, simple = scores[:, k], stderr[:, k], best[k], simple[k]
    order = cv.lams.argsort()
    ax = axes_or_new(ax)
    errors = None if np.isnan(stderr).all() else stderr[order]
    ax.errorbar(cv.lams[order], scores[order], errors, marker=".", ecolor="0.7", elinewidth=1)
    marks = [ax.axvline(best, color="C1", ls="--"), ax.axvline(simple, color="C2", ls=":")]
    legend(ax, marks, [f"best: λ = {best:.3g}", f"one standard error: λ = {simple:.3g}"])
    scale_for_lams(ax, cv.lams)
    ax.set_ylabel(f"held-out {cv.metric.replace('_', ' ')}")
    return ax


def cost_history(history: Any, *, labels: Any = None, ax: Axes | None = None) -> Axes:
    """The cost at each step, from `gradient_descent`'s result or its `history`.

    A batch of runs, (runs, steps + 1), gives a curve each; `labels` names them.
    """
    costs = np.asarray(getattr(history, "history", history))
    if costs.dtype.kind not in "iuf" or not costs.ndim:
        raise ValueError("cost_history needs the result of gradient_descent, or an array of costs")
    costs = costs.reshape(-1, costs.shape[-1])
    if labels is not None and len(labels) != len(costs):
        raise ValueError(f"labels has {len(labels)} entries, but there are {len(costs)} runs")
    ax = axes_or_new(ax)
    lines = ax.plot(costs.T)
    finite = costs[np.isfinite(costs)]
    if finite.size and 0 < finite.min() < finite.max() / 1000:
        ax.set_yscale("log")
    if labels is not None:
        legend(ax, lines, list(labels))
    ax.set(xlabel="step", ylabel="cost J(θ)")
    return ax


def _chosen(output: int | None, count: int) -> int:
    if output is None and count == 1:
        return 0
    if not (isinstance(output, int | np.integer) and 0 <= output < count):
        raise ValueError(
            f"there are {count} classes or targets, so output must be an index from 0 to "
            f"{count - 1}; got {output!r}"
        )
    return output
