"""The inverse of a regularised Gram matrix, (RᵀR + λI)⁻¹, over some columns of a sparse R."""

from collections.abc import Iterable
from ctypes import CFUNCTYPE, byref, c_int, c_void_p

import numpy as np
from numba import njit
from numba.extending import get_cython_function_address
from scipy.sparse import csr_array


def precision(blocks: Iterable[csr_array], places: np.ndarray, ridge: float) -> np.ndarray | None:
    """Its upper triangle, or None if float32 cannot invert it.

    `blocks` are the row blocks of R. `places` gives each column its place in the result, or −1 to leave it out.
    """
    matrix = np.diag(np.full(places.max() + 1, ridge, np.float32))
    for block in blocks:
        _add_gram(block.indptr, block.indices, block.data, places, matrix)
    return matrix if _lapack("spotrf", matrix) and _lapack("spotri", matrix) else None


def _lapack(routine: str, upper: np.ndarray) -> bool:
    """Run a Cholesky routine in place. SciPy's own wrappers hold the GIL, and would stall the other blocks."""
    call = CFUNCTYPE(None, *[c_void_p] * 5)(get_cython_function_address("scipy.linalg.cython_lapack", routine))
    size, status = c_int(len(upper)), c_int()
    call(b"L", byref(size), upper.ctypes.data, byref(size), byref(status))  # Fortran sees the transpose.
    return status.value == 0


@njit(nogil=True, cache=True)
def _add_gram(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, places: np.ndarray, upper: np.ndarray
) -> None:
    kept, weights = np.empty(len(upper) + 1, np.uint32), np.empty(len(upper) + 1, np.float32)
    for row in range(len(indptr) - 1):
        count = 0
        for entry in range(indptr[row], indptr[row + 1]):
            place = places[indices[entry]]
            kept[count], weights[count] = place, values[entry]
            count += place >= 0
        for first in range(count):
            i, weight = kept[first], weights[first]
            for second in range(np.uint64(first), np.uint64(count)):
                upper[min(i, kept[second]), max(i, kept[second])] += weight * weights[second]
