"""Finds identical rows and columns by 64-bit hashes, which add up over entries and so ignore their order."""

import numpy as np
from numba import njit, uint64
from scipy.sparse import csr_array

from recsys_spark.kernels.scatter import Rows, rows_of


def row_hashes(matrix: csr_array, *extras: np.ndarray) -> np.ndarray:
    """Equal for rows with the same entries and the same value in each of `extras`."""
    return _hashes(rows_of(matrix), np.array(extras, np.float32), False)


def column_hashes(matrix: csr_array, *extras: np.ndarray) -> np.ndarray:
    return _hashes(rows_of(matrix), np.array(extras, np.float32), True)


def earlier_twins(hashes: np.ndarray) -> np.ndarray:
    """For each hash, how often it has occurred before."""
    order = np.argsort(hashes, kind="stable")
    ordered, places = hashes[order], np.arange(len(hashes))
    is_first = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    earlier = np.empty_like(places)
    earlier[order] = places - np.maximum.accumulate(places * is_first)
    return earlier


@njit(nogil=True, cache=True)
def _mix(place: int, value: float) -> int:
    """SplitMix64's finaliser."""
    bits = uint64(place) << uint64(32) | uint64(np.float32(value).view(np.uint32))
    bits = (bits ^ bits >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
    return bits ^ bits >> uint64(31)


@njit(nogil=True, cache=True)
def _hashes(matrix: Rows, extras: np.ndarray, by_column: bool) -> np.ndarray:
    starts, columns, values = matrix
    hashes = np.zeros(extras.shape[1], np.uint64)
    for extra in range(len(extras)):
        for owner in range(len(hashes)):
            hashes[owner] += _mix(-1 - extra, extras[extra, owner])
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            column = np.int64(columns[entry])
            hashes[column if by_column else row] += _mix(row if by_column else column, values[entry])
    return hashes
