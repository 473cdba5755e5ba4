"""Chosen entries of a sparse product."""

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from recsys_spark.kernels.scatter import Rows, add_rows, row_work, rows_of

_TRANSPOSE_WORK = 16
"""What transposing an entry costs, in multiplications."""


def pair_products(left: csr_array, right: csr_array, pairs: csr_array) -> np.ndarray:
    """(left·right)[i, j] for each entry of `pairs`, in their order."""
    scanning = row_work(left, right).sum()
    used = np.zeros(right.shape[0], bool)
    used[left.indices] = True
    if scanning > _TRANSPOSE_WORK * (np.diff(right.indptr)[used].sum() + right.shape[1]):
        # Long rows are read again and again. They may be hubs, with only a few entries in any one column.
        columns = right[used].T.tocsr()
        if row_work(pairs, columns).sum() < scanning:
            return _by_columns(rows_of(left[:, used]), rows_of(columns), rows_of(pairs), columns.shape[1])
    return _by_rows(rows_of(left), rows_of(right), rows_of(pairs), right.shape[1])


def largest_terms(left: csr_array, right: csr_array, pairs: csr_array) -> np.ndarray:
    """For each entry of `pairs`, the entry of `left` with the largest positive term in its product, or −1."""
    return _largest_terms(rows_of(left), rows_of(right), rows_of(pairs), right.shape[1])


@njit(nogil=True, cache=True)
def _by_rows(left: Rows, right: Rows, pairs: Rows, width: int) -> np.ndarray:
    starts, wanted, _ = pairs
    products, sums = np.empty(len(wanted), np.float32), np.zeros(width, np.float32)
    for row in range(len(starts) - 1):
        if starts[row] == starts[row + 1]:
            continue
        # Only the slots that will be read need clearing.
        for pair in range(starts[row], starts[row + 1]):
            sums[wanted[pair]] = 0
        add_rows(sums, left, row, right)
        for pair in range(starts[row], starts[row + 1]):
            products[pair] = sums[wanted[pair]]
    return products


@njit(nogil=True, cache=True, fastmath={"contract"})
def _by_columns(left: Rows, columns: Rows, pairs: Rows, middle_count: int) -> np.ndarray:
    left_starts, left_middles, weights = left
    column_starts, middles, values = columns
    starts, wanted, _ = pairs
    products, dense = np.empty(len(wanted), np.float32), np.zeros(middle_count, np.float32)
    for row in range(len(starts) - 1):
        for entry in range(left_starts[row], left_starts[row + 1]):
            dense[left_middles[entry]] = weights[entry]
        for pair in range(starts[row], starts[row + 1]):
            total = np.float32(0)
            for at in range(column_starts[wanted[pair]], column_starts[wanted[pair] + 1]):
                total += dense[middles[at]] * values[at]
            products[pair] = total
        for entry in range(left_starts[row], left_starts[row + 1]):
            dense[left_middles[entry]] = 0
    return products


@njit(nogil=True, cache=True)
def _largest_terms(left: Rows, right: Rows, pairs: Rows, width: int) -> np.ndarray:
    left_starts, middles, weights = left
    right_starts, columns, values = right
    starts, wanted, _ = pairs
    winners = np.empty(len(wanted), np.int32)
    largest, winner = np.full(width, np.inf, np.float32), np.empty(width, np.int32)
    for row in range(len(starts) - 1):
        for pair in range(starts[row], starts[row + 1]):
            largest[wanted[pair]], winner[wanted[pair]] = 0, -1
        for entry in range(left_starts[row], left_starts[row + 1]):
            for at in range(right_starts[middles[entry]], right_starts[middles[entry] + 1]):
                term = weights[entry] * values[at]
                if term > largest[columns[at]]:
                    largest[columns[at]], winner[columns[at]] = term, entry
        for pair in range(starts[row], starts[row + 1]):
            winners[pair], largest[wanted[pair]] = winner[wanted[pair]], np.inf
    return winners
