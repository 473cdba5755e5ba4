"""Truncated SVD of a matrix that is known only by its products, by randomised subspace iteration over blocks."""

from collections.abc import Callable

import numpy as np

from recsys_spark.blocks import Dense
from recsys_spark.kernels.start_values import start_values

_OVERSAMPLING = 10
_NEGLIGIBLE = 1e-10
"""A direction with a smaller share of the largest squared length is float32's rounding, not data."""

Times = Callable[[Dense], Dense]


def truncated_svd(
    times: Times, transposed_times: Times, column_keys: Dense, rank: int, iterations: int, seed: int
) -> tuple[Dense, Dense, np.ndarray]:
    """(U·Σ, V, Σ) for the A with times(V) = A·V. Past the rank of A, the columns are zero."""
    width = rank + _OVERSAMPLING
    V = column_keys.map(lambda keys: start_values(keys, width, seed))
    for _ in range(iterations):
        V = transposed_times(times(V))
        axes, lengths = _principal_axes(V)
        V = _turned(V, axes * np.divide(1, lengths, out=np.zeros(width), where=lengths > 0))
    AV = times(V)
    axes, lengths = _principal_axes(AV)
    return _turned(AV, axes[:, :rank]), _turned(V, axes[:, :rank]), lengths[:rank]


def _principal_axes(matrix: Dense) -> tuple[np.ndarray, np.ndarray]:
    """Its right singular vectors and values, largest first."""

    def gram(block: np.ndarray) -> np.ndarray:
        exact = block.astype(np.float64)
        return exact.T @ exact

    squares, axes = (part[..., ::-1] for part in np.linalg.eigh(matrix.sum(gram)))
    real = squares > _NEGLIGIBLE * squares[0]
    # LAPACK may flip any axis on a rounding difference, and placements must agree.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
    return axes * signs * real, np.sqrt(squares.clip(0)) * real


def _turned(matrix: Dense, basis: np.ndarray) -> Dense:
    single = basis.astype(np.float32)
    return matrix.map(lambda block: block @ single)
