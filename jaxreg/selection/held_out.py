"""The compiled step that scores coefficients on rows that they were not trained on."""

import jax
import jax.numpy as jnp

from jaxreg.engine.design import Design, Rows, pick
from jaxreg.engine.lanes import margins
from jaxreg.engine.sharding import on_shards
from jaxreg.objective.families import Family
from jaxreg.selection.metrics import Metric


@on_shards()
def score_sums(
    design: Design,
    per_row: tuple[Rows, jax.Array],
    used: jax.Array,
    outputs: jax.Array,
    u: jax.Array,
    *,
    family: Family,
    metric: Metric,
    multilabel: bool,
) -> jax.Array:
    """Each fold's weighted sum of the metric, (folds, λ, outputs or 1), over its rows `index`.

    A metric that is no sum over rows gets the margins instead, (folds, λ, outputs, slots).
    """
    rows, indices = per_row

    def value(z: jax.Array, rows: Rows) -> jax.Array:
        if metric.row_values is None:
            return z
        values = metric.row_values(family, z, rows.y(outputs), multilabel)
        return jnp.where(rows.weights > 0, rows.weights * values, 0).sum(-1)

    def fold(arguments: tuple[jax.Array, ...]) -> jax.Array:
        index, used, u = arguments
        tested, lanes = pick(rows, index), u.size // u.shape[-1]
        if design.sparse:
            return value(pick(margins(design, rows, u), index), tested)
        subset = design.take(index, used)
        over_rows = subset.map_rows if metric.row_values is None else subset.sum_rows
        return over_rows(lambda chunk, rows: value(margins(chunk, rows, u), rows), tested, lanes)

    result, axes = jax.lax.map(fold, (indices, used, u)), design.layout.axes
    if metric.row_values is None and axes:
        return jax.lax.all_gather(result, axes, axis=3, tiled=True)
    return result
