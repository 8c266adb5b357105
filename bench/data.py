"""Real data sets, and made ones with correlated columns: independent columns are too easy."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist

Pair = tuple[Any, np.ndarray]


def correlated(m: int, n: int, dtype: Any = np.float64) -> np.ndarray:
    """Columns of about unit variance: factors with a power-law spectrum, plus a little noise."""
    rng = np.random.default_rng(0)
    rank = min(n, 200)
    strength = 1 / np.arange(1, rank + 1)
    mixing = rng.normal(size=(rank, n)) * np.sqrt(strength / strength.sum())[:, None]
    X = rng.standard_normal((m, n), dtype)
    for block in _blocks(X):
        block *= 0.2
        block += rng.standard_normal((len(block), rank), dtype) @ mixing.astype(dtype)
    return X


def classification(
    m: int, n: int, classes: int = 2, dtype: Any = np.float64, margin: float = 3.0
) -> Pair:
    """Labels drawn from a softmax model; a larger margin is nearer to separable."""
    rng = np.random.default_rng(1)
    X = correlated(m, n, dtype)
    slopes = (rng.normal(size=(n, classes)) * margin / np.sqrt(n)).astype(dtype)
    y = np.concatenate(
        [(b @ slopes + rng.gumbel(size=(len(b), classes))).argmax(axis=1) for b in _blocks(X)]
    )
    y[: 2 * classes] = np.arange(2 * classes) % classes  # every class occurs
    return X, y


def regression(m: int, n: int, targets: int = 1, dtype: Any = np.float64) -> Pair:
    """Targets whose noise differs, so that each has its own best λ."""
    rng = np.random.default_rng(1)
    X = correlated(m, n, dtype)
    Y = X @ rng.standard_normal((n, targets), dtype) / n**0.5
    Y += rng.standard_normal(Y.shape, dtype) * np.geomspace(0.2, 5, targets, dtype=dtype)
    return X, Y[:, 0] if targets == 1 else Y


def documents(m: int, n: int, entries: int = 80) -> Pair:
    """Sparse unit rows like tf-idf, with power-law column counts, and two classes."""
    rng = np.random.default_rng(0)
    ranks = np.sort((10 * ((n - entries) / 10) ** rng.random((m, entries))).astype(int) - 10)
    step = np.arange(entries)
    ranks = np.maximum.accumulate(ranks - step, axis=1) + step  # moves repeats apart
    values = rng.lognormal(0, 0.5, ranks.shape) * np.log(2 + ranks)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    columns = rng.permutation(n).astype(np.int32)[ranks.ravel()]
    starts = entries * np.arange(m + 1, dtype=np.int32)
    X = sparse.csr_array((values.ravel(), columns, starts), shape=(m, n))
    X.sort_indices()
    z = X @ rng.normal(0, 4, n)
    return X, (z - z.mean() > rng.logistic(size=m)).astype(int)


def fashion(rows: int = 60_000, part: str = "train") -> Pair:
    """Pixels in [0, 1], float32; `part` is "train" or "t10k"."""

    def read(name: str, header: int, width: int) -> np.ndarray:
        with gzip.open(FASHION / f"{part}-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(header + rows * width), np.uint8, offset=header)

    X = read("images-idx3", 16, 784).reshape(-1, 784) / np.float32(255)
    return X, read("labels-idx1", 8, 1).astype(int)


def covertype(file: Path) -> Pair:
    table = np.loadtxt(file, delimiter=",", skiprows=1)
    return standardized(table[:, :-1]), (table[:, -1] == 2).astype(int)


def golub(file: Path) -> Pair:
    table = np.array([line.split(",") for line in file.read_text().splitlines()[1:]], object)
    return standardized(table[:, :-1].astype(float)), (table[:, -1] == "AML").astype(int)


def rcv1(file: Path) -> Pair:
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(file, n_features=47_236)
    parts = X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return sparse.csr_array(parts, shape=X.shape), (y > 0).astype(int)


def microchips(file: Path) -> Pair:
    """The course's two-column exercise, at degree 6."""
    a, b, y = np.loadtxt(file, delimiter=",").T
    powers = [a ** (i - j) * b**j for i in range(1, 7) for j in range(i + 1)]
    return np.column_stack(powers), y.astype(int)


def standardized(X: np.ndarray) -> np.ndarray:
    spread = X.std(axis=0)
    return (X - X.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _blocks(X: np.ndarray) -> list[np.ndarray]:
    """Views of X's rows, small enough that making data does not set a run's peak memory."""
    return np.array_split(X, max(1 + X.size // 2**22, len(X) // 2**13))
