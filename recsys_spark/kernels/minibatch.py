"""What the sampled models share: baskets of a user's items, and Adagrad steps on the rows that a batch touches."""

from typing import NamedTuple, Self

import numpy as np
from numba import njit
from scipy.sparse import csr_array

_FIRST_SQUARES = 0.1


class Table(NamedTuple):
    vectors: np.ndarray
    squares: np.ndarray
    """Each row's sum of squared gradients, by which Adagrad slows it down."""

    @classmethod
    def of(cls, vectors: np.ndarray) -> Self:
        return cls(np.array(vectors, np.float32), np.full(len(vectors), _FIRST_SQUARES, np.float32))


def shuffled_baskets(R: csr_array, size: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Deal each row's entries evenly into the fewest baskets of at most `size`.

    Returns (entries, baskets): each basket is (row, start, stop), and holds entries[start:stop]. Both are shuffled.
    """
    lengths = np.diff(R.indptr).astype(np.int64)
    counts = -(-lengths // size)
    order = random.permutation(counts.sum())
    row = np.repeat(np.arange(len(counts)), counts)[order]
    place = order - (counts.cumsum() - counts)[row]
    start, stop = (R.indptr[row] + (place + end) * lengths[row] // counts[row] for end in (0, 1))
    return _shuffle_rows(R.indptr, random.random(R.nnz, np.float32)), np.column_stack([row, start, stop])


@njit(nogil=True, cache=True)
def _shuffle_rows(indptr: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    entries = np.empty(len(uniform), np.int32)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            other = indptr[row] + int(np.float64(uniform[entry]) * (entry - indptr[row] + 1))
            entries[entry] = entries[other]
            entries[other] = entry
    return entries


@njit(nogil=True, cache=True)
def gather(table: Table, rows: np.ndarray, out: np.ndarray) -> None:
    for slot in range(len(rows)):
        vector, copy = table.vectors[rows[slot]], out[slot]
        for column in range(len(vector)):
            copy[column] = vector[column]


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def ascend(table: Table, rows: np.ndarray, gradients: np.ndarray, rate: np.float32) -> None:
    """One step for each row, no longer than `rate`, so that no setting can make a fit overflow."""
    for slot in range(len(rows)):
        vector, gradient, square = table.vectors[rows[slot]], gradients[slot], np.float32(0)
        for column in range(len(vector)):
            square += gradient[column] * gradient[column]
        table.squares[rows[slot]] += square
        step = rate / np.sqrt(table.squares[rows[slot]])
        for column in range(len(vector)):
            vector[column] += step * gradient[column]


@njit(nogil=True, cache=True, fastmath=True)
def exponentiate(values: np.ndarray) -> None:
    """exp(values) in place, with values held within ±30. Unlike libm's, it runs in vector registers."""
    one = np.float32(1)
    for index in range(len(values)):
        x = min(max(values[index], np.float32(-30)), np.float32(30)) * np.float32(1 / 128)
        power = one + x * (one + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24))))
        for _ in range(7):
            power *= power
        values[index] = power
