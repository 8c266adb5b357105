"""Which devices a call runs on, and how rows that are not yet split get there."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from jaxreg.api.dataset import Dataset
from jaxreg.engine.design import Layout
from jaxreg.engine.options import check_block_bytes
from jaxreg.engine.plan import layout_for
from jaxreg.engine.sharding import row_axes


@contextlib.contextmanager
def engine_settings() -> Iterator[None]:
    """64-bit types, and no `jax.set_mesh`: each step names its own mesh, or wants none."""
    unset = jax.sharding.get_abstract_mesh().empty
    with jax.enable_x64(True), contextlib.nullcontext() if unset else jax.set_mesh(None):
        yield


def check_devices(X: Any, mesh: Any, block_bytes: Any) -> None:
    if mesh is not None and not (isinstance(mesh, jax.sharding.Mesh) and mesh.axis_names):
        raise ValueError(
            "mesh must be a jax.sharding.Mesh of devices, such as "
            f"jax.make_mesh((jax.device_count(),), ('rows',)); got {mesh!r:.80}"
        )
    check_block_bytes(block_bytes)
    if not isinstance(X, jax.Array) or X.ndim != 2 or X.sharding.num_devices == 1:
        return
    advice = "use jax.device_put(X, jax.NamedSharding(mesh, jax.P(mesh.axis_names)))"
    if not isinstance(X.sharding, jax.NamedSharding):
        raise ValueError(f"X is on several devices without a mesh; {advice}")
    if X.sharding.shard_shape(X.shape)[1] != X.shape[1]:
        raise ValueError(
            f"X is sharded by columns ({X.sharding.spec}), but only its rows may be split; {advice}"
        )
    if mesh is not None and set(mesh.devices.flat) != X.sharding.device_set:
        raise ValueError("X is already sharded over other devices than mesh's; leave out mesh")


def refuse_sparse(X: Any) -> None:
    if scipy.sparse.issparse(X):
        raise ValueError(
            "a sparse X (or a frame with many text levels, which becomes one) cannot be split "
            "over a mesh; leave out mesh, or pass a dense array"
        )


def lay_out(dataset: Dataset, mesh: Any, block_bytes: int | None) -> tuple[Dataset, Layout]:
    """Choose the devices. A JAX array whose rows are not split yet may gain padding at its end."""
    X, block_bytes = dataset.X, None if block_bytes is None else int(block_bytes)
    own_mesh, axes = row_axes(X)
    if axes and not X.is_fully_replicated:
        return dataset, layout_for(block_bytes, own_mesh, axes)
    mesh = own_mesh or mesh
    if mesh is None:
        return dataset, layout_for(block_bytes)
    refuse_sparse(X)
    if isinstance(X, jax.Array):
        padded = jnp.pad(X, ((0, -len(X) % mesh.size), (0, 0)))
        padded = jax.device_put(padded, jax.NamedSharding(mesh, jax.P(mesh.axis_names)))
        dataset = with_padding(dataset, padded, np.arange(len(X)))
    return dataset, layout_for(block_bytes, mesh, mesh.axis_names)


def with_padding(dataset: Dataset, X: jax.Array, places: np.ndarray) -> Dataset:
    """The dataset on an X that holds its rows at `places`. The other rows get weight 0."""

    def pad(values: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(X), *values.shape[1:]), values.dtype)
        padded[places] = values
        return padded

    return dataclasses.replace(
        dataset,
        X=X,
        y=pad(dataset.y),
        sample_weight=pad(dataset.sample_weight),
        offset=jax.tree.map(pad, dataset.offset),
    )
