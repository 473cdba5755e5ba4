"""Routing's inner loops: find the rows of another matrix that a block touches, and copy or add them up."""

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np
from numba import njit, types, uint64
from numba.extending import intrinsic
from scipy.sparse import csr_array

from recsys_spark.kernels.scatter import Rows, prefetch, rows_of

_CACHE_LINE = 64
_AHEAD = 12


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """NumPy aligns to 16 bytes, which spreads a row of 64 floats over five cache lines in place of four."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def gathered(sources: Iterable[tuple[np.ndarray, np.ndarray]], like: np.ndarray, count: int) -> np.ndarray:
    """np.concatenate([table[rows] for table, rows in sources]), which has `count` rows, with one copy of each."""
    out, start = aligned_empty((count, *like.shape[1:]), like.dtype), 0
    for table, rows in sources:
        table.take(rows, axis=0, out=out[start : start + len(rows)], mode="clip")  # "raise" would copy twice
        start += len(rows)
    return out


def times_dense(pattern: csr_array, table: np.ndarray) -> np.ndarray:
    """pattern @ table, in float32. Unlike SciPy, it asks early for the rows that it will need."""
    return _times_dense(rows_of(pattern), np.require(table, np.float32, ["C", "W"]))


def renumbered(indices: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """np.unique(indices, return_inverse=True), for indices below `size`, with no sort."""
    return _renumbered(np.require(indices, np.int32, ["C", "W"]).view(np.uint32), size)


@njit(nogil=True, cache=True, fastmath={"contract"})
def _times_dense(pattern: Rows, table: np.ndarray) -> np.ndarray:
    starts, columns, values = pattern
    width, last = uint64(table.shape[1]), uint64(len(columns) - 1)
    sums = np.zeros((len(starts) - 1, table.shape[1]), np.float32)
    for row in range(len(sums)):
        for entry in range(uint64(starts[row]), uint64(starts[row + 1])):
            coming = columns[min(entry + uint64(_AHEAD), last)] * width
            for offset in range(uint64(0), width, uint64(_CACHE_LINE // 4)):
                prefetch(table, coming + offset)
            other, value = columns[entry], values[entry]
            for column in range(width):
                sums[row, column] += value * table[other, column]
    return sums


@intrinsic
def _ones(_: Any, word: Any) -> Any:
    """How many bits are set."""
    return types.uint64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@njit(nogil=True, cache=True)
def _renumbered(indices: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    # A bit for each row stays in the cache where a number for each would not.
    words, before = np.zeros(size // 64 + 1, np.uint64), np.zeros(size // 64 + 2, np.uint32)
    one, six, low = uint64(1), uint64(6), uint64(63)
    for index in indices:
        words[index >> six] |= one << (index & low)
    for word in range(len(words)):
        before[word + 1] = before[word] + _ones(words[word])
    distinct, places = np.empty(before[-1], np.int64), np.empty(len(indices), np.int32)
    for word in range(len(words)):
        bits = words[word]
        for place in range(before[word], before[word + 1]):
            distinct[place] = uint64(64 * word) + _ones((bits - one) & ~bits)
            bits &= bits - one
    for entry, index in enumerate(indices):
        places[entry] = before[index >> six] + _ones(words[index >> six] & ((one << (index & low)) - one))
    return distinct, places
