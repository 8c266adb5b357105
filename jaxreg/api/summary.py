"""The table of coefficients with their standard errors and intervals."""

import dataclasses
import numbers
from typing import Any

import jax
import numpy as np
import scipy.special

from jaxreg.api.covariance import column_moments, variances
from jaxreg.api.dataset import Dataset
from jaxreg.api.options import refuse_oversized
from jaxreg.engine.columns import Penalty, standardized
from jaxreg.objective.predictions import probabilities
from jaxreg.selection.metrics import indicators


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Prints as a table. The arrays have theta's shape, and `names` labels their last axis."""

    names: tuple[str, ...]
    coef: np.ndarray
    stderr: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    odds_ratio: np.ndarray | None
    """exp(coef), for the logistic family."""
    level: float
    titles: tuple[str, ...]
    """One per class or target."""
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        columns = {
            "coef": self.coef,
            "std err": self.stderr,
            f"{50 - 50 * self.level:.4g}%": self.lower,
            f"{50 + 50 * self.level:.4g}%": self.upper,
        }
        if self.odds_ratio is not None:
            columns["odds ratio"] = self.odds_ratio
        tables = np.stack([np.atleast_2d(column) for column in columns.values()], axis=-1)
        width = max(map(len, self.names))
        lines = []
        for title, table in zip(self.titles, tables, strict=True):
            lines += [title, " " * width + "".join(f"{heading:>13}" for heading in columns)]
            for name, row in zip(self.names, table, strict=True):
                lines.append(name.ljust(width) + "".join(f"{value:13.5g}" for value in row))
            lines.append("")
        return "\n".join([*lines, *self.notes])


def summarize(
    data: Dataset,
    theta: np.ndarray,
    lam: Any,
    cost: Any,
    converged: Any,
    z: np.ndarray,
    level: float,
) -> Summary:
    """Describe one fitted model, whose margins on `data` are z (outputs, rows)."""
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}")
    family, width = data.family, theta.shape[-1]
    size = theta.size if family.coupled else width
    refuse_oversized((12, size, size), np.float64, "inverting the Hessian for a summary")
    weights, lams = data.training_weights(1.0), np.broadcast_to(lam, data.outputs)
    mean, variance = column_moments(data.X, weights)
    factors = standardized(
        Penalty(data.penalty_factor, data.standardized, data.fit_intercept), variance
    )
    centre = mean if data.fit_intercept else None
    coef = theta.reshape(-1, width).astype(np.float64)
    y = data.y.T if data.y.ndim == 2 else indicators(data.y, data.outputs)
    with jax.enable_x64(True):
        z = z.astype(np.float64)
        losses = np.asarray(family.loss(z, y)) @ weights  # type: ignore[arg-type]
        curvature = probabilities(family, z) if family.coupled else family.curvature(z, y)  # type: ignore[arg-type]
    roots = np.sqrt(weights * np.asarray(curvature))

    if family.coupled:
        spread, used = variances(data.X, centre, roots, lams[0] * factors)
    else:
        spread, used = _each_output(data, centre, roots, lams, factors)
    quantile = scipy.special.ndtri((1 + level) / 2)
    if family.quadratic:
        spare = np.where(weights.sum() - used > 1e-6, weights.sum() - used, np.nan)[:, None]
        noise = 2 * losses[:, None] / spare
        spread = np.multiply(spread, noise, out=spread, where=np.isfinite(spread))
        quantile = scipy.special.stdtrit(spare, (1 + level) / 2)
    if not data.fit_intercept:
        spread[:, 0] = 0
    stderr = np.sqrt(spread)

    penalties = lams * (coef[:, 1:] ** 2 @ factors) / 2
    given = (losses + (penalties.sum() if family.coupled else penalties)) / weights.sum()
    slack = 1e-3 * cost + 1e-9 * (y**2 @ weights / weights.sum()).max()
    features = data.schema.feature_names if data.schema else [f"x{j}" for j in range(1, width)]
    with np.errstate(over="ignore"):
        odds = np.exp(coef.reshape(theta.shape))
    return Summary(
        names=("intercept", *features),
        coef=coef.reshape(theta.shape),
        stderr=stderr.reshape(theta.shape),
        lower=(coef - quantile * stderr).reshape(theta.shape),
        upper=(coef + quantile * stderr).reshape(theta.shape),
        odds_ratio=odds if family.classifies and not family.coupled else None,
        level=level,
        titles=_titles(data, lams),
        notes=_notes(stderr, np.all(converged), np.all(abs(given - cost) <= slack)),
    )


def _each_output(
    data: Dataset, centre: Any, roots: np.ndarray, lams: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, Any]:
    # Linear targets with the same λ have the same Hessian.
    keys = lams.tolist() if data.family.quadratic else list(range(len(lams)))
    examples = {key: k for k, key in enumerate(keys)}
    solved = {
        key: variances(data.X, centre, roots[k, None], lams[k] * factors)
        for key, k in examples.items()
    }
    return np.vstack([solved[key][0] for key in keys]), np.array([solved[key][1] for key in keys])


def _titles(data: Dataset, lams: np.ndarray) -> tuple[str, ...]:
    if data.classes is None:
        targets = data.targets or range(data.outputs)
        subjects = [f", target {name!r}" if data.output_axis else "" for name in targets]
    elif not data.output_axis:
        subjects = [", class {1!r} against {0!r}".format(*data.classes.tolist())]
    else:
        rest = "" if data.family.coupled or data.multilabel else " against the rest"
        subjects = [f", class {label!r}{rest}" for label in data.classes.tolist()]
    return tuple(
        f"{data.family.name}{subject}, λ = {lam:.4g}, {len(data.y):,} rows"
        for subject, lam in zip(subjects, lams, strict=True)
    )


def _notes(stderr: np.ndarray, converged: Any, same_data: Any) -> tuple[str, ...]:
    notes = [
        "Standard errors come from the inverse penalised Hessian and are conditional on λ:\n"
        "they allow neither for its choice nor for the bias of shrinkage."
    ]
    if np.isinf(stderr).any():
        notes.append("inf marks coefficients that dependent, unpenalised columns leave open.")
    if np.isnan(stderr).any():
        notes.append("nan: the rows' total weight leaves no degrees of freedom for the noise.")
    if not converged:
        notes.append("The fit did not converge, so these numbers are not reliable.")
    if not same_data:
        notes.append(
            "These rows do not give the model's cost, so the standard errors are not this fit's:\n"
            "pass the X, y, sample_weight and offset that it was fitted on."
        )
    return tuple(notes)
