"""Dot products for chosen pairs only."""

import numpy as np
from numba import njit
from scipy.sparse import csr_array


def pair_dots(pairs: csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left[i]·right[j] for each entry (i, j) of `pairs`."""
    return _pair_dots(pairs.indptr, pairs.indices, _packed(left), _packed(right))


def nearest_entries(pairs: csr_array, vectors: np.ndarray, choices: csr_array, others: np.ndarray) -> np.ndarray:
    """For each entry (i, j) of `pairs`, the entry (i, l) of `choices` with the largest cos(vectors[j], others[l]).

    The result holds places in `choices.indices`, and −1 where no cosine is positive.
    """
    return _nearest(pairs.indptr, pairs.indices, _packed(vectors), choices.indptr, choices.indices, _packed(others))


def _packed(vectors: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(vectors, np.float32)


@njit(inline="always")
def dot(left: np.ndarray, i: int, right: np.ndarray, j: int) -> np.float32:
    """left[i]·right[j], for kernels. It is vectorised only in a caller that allows reassociation."""
    total = np.float32(0)
    for column in range(left.shape[1]):
        total += left[np.uint64(i), column] * right[np.uint64(j), column]
    return total


@njit(nogil=True, cache=True, fastmath=True)
def _pair_dots(indptr: np.ndarray, indices: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    dots = np.empty(indptr[-1], np.float32)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            dots[entry] = dot(left, row, right, indices[entry])
    return dots


@njit(nogil=True, cache=True, fastmath=True)
def _nearest(
    indptr: np.ndarray,
    indices: np.ndarray,
    vectors: np.ndarray,
    choice_indptr: np.ndarray,
    choice_indices: np.ndarray,
    others: np.ndarray,
) -> np.ndarray:
    nearest, closeness = np.full(indptr[-1], -1, np.int32), np.zeros(indptr[-1], np.float32)
    for row in range(len(indptr) - 1):
        if indptr[row] == indptr[row + 1]:
            continue
        for choice in range(choice_indptr[row], choice_indptr[row + 1]):
            other = choice_indices[choice]
            length = np.sqrt(dot(others, other, others, other))
            for entry in range(indptr[row], indptr[row + 1]):
                product = dot(vectors, indices[entry], others, other)
                if product > 0 and length > 0 and product / length > closeness[entry]:
                    nearest[entry], closeness[entry] = choice, product / length
    return nearest
