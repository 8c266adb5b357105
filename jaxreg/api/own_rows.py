"""The rows of X that each process holds, as one array over the devices of all."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxreg.api import exchange
from jaxreg.api.dataset import Dataset
from jaxreg.api.devices import refuse_sparse, with_padding
from jaxreg.api.inputs import read_dataset

_BY_COLUMN = ("penalty_factor", "standardize")


def read_columns(arguments: dict[str, Any]) -> Dataset:
    """This process's X, checked, with what is given per column. Its y is a placeholder."""
    X = arguments["X"]
    empty = isinstance(X, np.ndarray | jax.Array) and X.ndim == 2 and not len(X)
    if empty:
        X = np.zeros((1, X.shape[1]), X.dtype)
    elif isinstance(X, jax.Array) and X.sharding.num_devices > 1:
        X = np.asarray(X)
    rows = X.shape[:1] if hasattr(X, "shape") else len(X) if isinstance(X, list | tuple) else 1
    options = {name: arguments[name] for name in _BY_COLUMN}
    columns = read_dataset(X, np.zeros(rows), family="linear", **options)
    refuse_sparse(columns.X)
    return dataclasses.replace(columns, X=columns.X[:0]) if empty else columns


@dataclasses.dataclass(frozen=True)
class OwnRows:
    """Stands for the X of all processes, whose rows are in the order of the processes."""

    columns: Dataset
    counts: np.ndarray
    dtype: np.dtype
    devices: list[Any]

    @classmethod
    def gather(cls, columns: Dataset, mesh: jax.sharding.Mesh) -> "OwnRows":
        shares = exchange.gather([len(columns.X), columns.dtype.name])
        dtypes = [dtype for count, dtype in shares if count]
        if not dtypes:
            raise ValueError("X is empty: it has 0 rows in every process")
        counts = np.array([count for count, _ in shares])
        devices = sorted(mesh.devices.flat, key=lambda device: device.process_index)
        return cls(columns, counts, np.result_type(*dtypes), devices)

    def read_dataset(self, y: Any, **options: Any) -> tuple[Dataset, np.ndarray]:
        """The dataset of all rows, padded to the same count on each device, and their places."""
        by_row = {name: value for name, value in options.items() if name not in _BY_COLUMN}
        dataset = dataclasses.replace(
            read_dataset(np.zeros((self.counts.sum(), 1), self.dtype), y, **by_row),
            penalty_factor=self.columns.penalty_factor,
            standardized=self.columns.standardized,
            schema=self.columns.schema,
        )
        X, places = self._spread()
        return with_padding(dataset, X, places), places

    def _spread(self) -> tuple[jax.Array, np.ndarray]:
        X = self.columns.X
        per_process = np.bincount([device.process_index for device in self.devices])
        share = int(np.max(-(-self.counts // per_process)))
        starts = share * (per_process.cumsum() - per_process)
        places = [start + np.arange(n) for start, n in zip(starts, self.counts, strict=True)]

        def shard(index: Any) -> Any:
            start = (index[0].start or 0) - starts[jax.process_index()]
            part = X[start : start + share].astype(self.dtype, copy=False)
            spare = (0, share - len(part)), (0, 0)
            return part if len(part) == share else part.__array_namespace__().pad(part, spare)

        sharding = jax.NamedSharding(jax.sharding.Mesh(self.devices, ("rows",)), jax.P("rows"))
        with exchange.together():
            shape = share * len(self.devices), X.shape[1]
            return jax.make_array_from_callback(shape, sharding, shard), np.concatenate(places)
