"""The machine's limits: the rate of matrix products, and memory bandwidth.

python -m bench.machine
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bench import report
from bench.measure import Record, isolated, timed


def rates(library: str, dtype: str, size: int) -> Record:
    """A square product for flops; a vector times a matrix far beyond the cache for bytes read."""
    put: Callable = np.asarray
    product: Callable = np.matmul
    if library == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        put, compiled = jax.device_put, jax.jit(partial(jax.numpy.matmul, precision="highest"))

        def product(a: jax.Array, b: jax.Array) -> jax.Array:
            return compiled(a, b).block_until_ready()

    def seconds(*shapes: tuple[int, ...]) -> float:
        operands = [put(np.full(shape, 0.5, dtype)) for shape in shapes]
        return timed(partial(product, *operands), budget=1.0)[1]["warm"]

    rows = 80 * size
    flops = 2 * size**3 / seconds((size, size), (size, size))
    read = rows * 1024 * np.dtype(dtype).itemsize / seconds((rows,), (rows, 1024))
    return {"GFLOP/s": round(flops / 1e9), "GB/s read": round(read / 1e9, 1)}


def records(size: int) -> Iterator[Record]:
    for library in ("numpy", "jax"):
        for dtype in ("float32", "float64"):
            yield {"library": library, "dtype": dtype, **isolated(rates, library, dtype, size)}


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("--size", type=int, default=2048, help="the side of the square product")
    options = parser.parse_args()
    print(report.setting())
    columns = ["library", "dtype", "GFLOP/s", "GB/s read"]
    report.save(options.json, report.table(columns, records(options.size)))


if __name__ == "__main__":
    main()
