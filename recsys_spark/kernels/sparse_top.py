"""The k largest entries in each row of a normalised sparse product, which is never held whole.

A score and its column share one 64-bit key, so that one comparison orders by score and breaks ties by column.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import njit, uint64
from scipy.sparse import csr_array

from recsys_spark.kernels.scatter import Rows, add_rows, add_rows_tracked, packed_rows, row_work, rows_of
from recsys_spark.kernels.twins import column_hashes, earlier_twins, row_hashes

_LOW = np.uint64(2**32 - 1)
_STRIDE = 32
"""Scores tested at once against the floor."""
_BUSY = 4
"""A row with more than 1/_BUSY multiplications per column is scanned whole."""
_HUB_WORK = 100
"""Twins are sought once the product takes this many multiplications for each entry that the search would read."""


@dataclass(frozen=True)
class Divisor:
    """Turns the product x of row i and column j into x / (scale[i]·columns[j] + offset[i] − overlap·x).

    With squared norms a and b, and shrinkage h:

                    scale   columns   offset    overlap
        cosine      √a      √b        h         0
        Jaccard     1       b         a + h     1
        PathSim     1/2     b         a/2 + h   0
    """

    scale: Any = 0.0
    columns: Any = 0.0
    offset: Any = 1.0
    overlap: float = 0.0

    def spread(self, rows: int, columns: int) -> "Divisor":
        """The same, with a fresh float32 array in place of each number."""
        sized = (rows, self.scale), (columns, self.columns), (rows, self.offset)
        scale, by_column, offset = (np.full(size, value, np.float32) for size, value in sized)
        return Divisor(scale, by_column, offset, self.overlap)


def sparse_top(
    left: csr_array,
    right: csr_array,
    k: int,
    divisor: Divisor = Divisor(),
    excluded: csr_array | None = None,
    allowed: np.ndarray | None = None,
) -> csr_array:
    """Each row's k best positive scores, best first, outside `excluded` and among the `allowed` columns."""
    rows, columns = left.shape[0], right.shape[1]
    divisor = divisor.spread(rows, columns)
    excluded = csr_array((rows, columns), dtype=np.float32) if excluded is None else excluded
    if allowed is not None:
        divisor.columns[~allowed] = np.nan
    k = max(1, min(k, columns))
    work = row_work(left, right)
    if work.sum() > _HUB_WORK * (left.nnz + right.nnz + columns):
        return _matrix_of(_shared_keys(left, right, k, divisor, excluded), k, columns)
    return _matrix_of(_keys(left, right, k, divisor, excluded, work), k, columns)


def merge_top(first: csr_array, second: csr_array, k: int) -> csr_array:
    """The k best of two results that have no column in common."""
    return _matrix_of(np.hstack([_keys_of(first), _keys_of(second)]), k, first.shape[1])


def _keys(
    left: csr_array, right: csr_array, k: int, divisor: Divisor, excluded: csr_array, work: np.ndarray
) -> np.ndarray:
    keys = np.zeros((left.shape[0], k), np.uint64)
    parts = (divisor.scale, divisor.columns, divisor.offset, np.float32(divisor.overlap))
    _top(rows_of(left), packed_rows(right, work.sum()), rows_of(excluded), work, *parts, keys)
    return keys


def _shared_keys(left: csr_array, right: csr_array, k: int, divisor: Divisor, excluded: csr_array) -> np.ndarray:
    """`_keys`, for a product through hubs, where many rows and many columns are identical."""
    depth = min(k + int(np.diff(excluded.indptr).max()), right.shape[1])
    # Identical columns tie in every row, so only the first few of them can be chosen.
    useful = (earlier_twins(column_hashes(right, divisor.columns)) < depth) & ~np.isnan(divisor.columns)
    numbers = np.flatnonzero(useful)
    right, excluded = right[:, numbers], excluded[:, numbers]
    divisor = replace(divisor, columns=divisor.columns[numbers])

    hashes = row_hashes(left, divisor.scale, divisor.offset)
    _, firsts, twin_of = np.unique(hashes, return_index=True, return_inverse=True)
    if depth > 2 * k or len(firsts) == len(hashes):
        keys = _keys(left, right, k, divisor, excluded, row_work(left, right))
    else:
        distinct, nothing = left[firsts], csr_array((len(firsts), len(numbers)), dtype=np.float32)
        divisor = replace(divisor, scale=divisor.scale[firsts], offset=divisor.offset[firsts])
        keys = _keys(distinct, right, depth, divisor, nothing, row_work(distinct, right))[twin_of]
        for place in range(depth - k):
            rows = np.flatnonzero(np.diff(excluded.indptr) > place)
            unwanted = excluded.indices[excluded.indptr[rows] + place]
            keys[rows] *= _columns_of(keys[rows]) != unwanted[:, None]
    chosen = keys > 0
    keys[chosen] = keys[chosen] & ~_LOW | _LOW - numbers[_columns_of(keys[chosen])].astype(np.uint64)
    return keys


def _columns_of(keys: np.ndarray) -> np.ndarray:
    return (~keys).astype(np.int32)


def _keys_of(top: csr_array) -> np.ndarray:
    counts = np.diff(top.indptr)
    keys = np.zeros((len(counts), counts.max(initial=0)), np.uint64)
    packed = top.data.view(np.uint32).astype(np.uint64) << 32 | _LOW - top.indices.astype(np.uint64)
    keys[np.arange(keys.shape[1]) < counts[:, None]] = packed
    return keys


def _matrix_of(keys: np.ndarray, k: int, columns: int) -> csr_array:
    keys.sort(axis=1)
    scores, numbers, starts = _unpack(keys, k)
    return csr_array((scores.view(np.float32), numbers, starts), shape=(len(keys), columns))


@njit(nogil=True, cache=True)
def _unpack(ascending: np.ndarray, k: int) -> Rows:
    rows, width = ascending.shape
    starts = np.zeros(rows + 1, np.int32)
    for row in range(rows):
        count = 0
        for place in range(width):
            count += ascending[row, place] > 0
        starts[row + 1] = starts[row] + min(count, k)
    scores, columns = np.empty(starts[rows], np.uint32), np.empty(starts[rows], np.int32)
    for row in range(rows):
        for rank in range(starts[row + 1] - starts[row]):
            key = ascending[row, width - 1 - rank]
            scores[starts[row] + rank], columns[starts[row] + rank] = key >> uint64(32), ~key & _LOW
    return scores, columns, starts


@njit(nogil=True, cache=True, inline="always")
def _key(score: float, column: int) -> int:
    positive = score if score > 0 else np.float32(0)
    return uint64(np.float32(positive).view(np.uint32)) << uint64(32) | _LOW - uint64(column)


@njit(nogil=True, cache=True)
def _select(pool: np.ndarray, count: int, k: int) -> int:
    """Move the k largest of pool[:count] to the front, and return the least of them. Quickselect, without branches."""
    one = uint64(1)
    low, high, wanted = uint64(0), uint64(count) - one, uint64(k) - one
    while low < high:
        middle = (low + high) >> one
        a, b, c = pool[low], pool[middle], pool[high]
        pivot = max(min(a, b), min(max(a, b), c))
        pool[low if pivot == a else middle if pivot == b else high] = c
        split = low
        for place in range(low, high):
            key = pool[place]
            pool[place] = pool[split]
            pool[split] = key
            split += uint64(key > pivot)
        pool[high] = pool[split]
        pool[split] = pivot
        if split == wanted:
            break
        if split < wanted:
            low = split + one
        else:
            high = split - one
    return pool[wanted]


@njit(nogil=True, cache=True, error_model="numpy")
def _top(
    left: Rows,
    right: Rows,
    excluded: Rows,
    work: np.ndarray,
    scales: np.ndarray,
    columns: np.ndarray,
    offsets: np.ndarray,
    overlap: float,
    keys: np.ndarray,
) -> None:
    width, k, stride = uint64(len(columns)), keys.shape[1], uint64(_STRIDE)
    sums = np.zeros(width + stride, np.float32)
    touched = np.empty(width + stride, np.uint32)
    # Keys above the floor gather in a pool. Each time that it fills, the best k stay and the floor rises.
    room = uint64(3 * k + _STRIDE)
    pool = np.empty(room + stride, np.uint64)
    for row in range(len(keys)):
        scale, offset = scales[row], offsets[row]
        busy = work[row] * _BUSY > len(columns)
        if busy:
            add_rows(sums, left, row, right)
            slots = width
        else:
            slots = add_rows_tracked(sums, left, row, right, touched)
        for entry in range(excluded[0][row], excluded[0][row + 1]):
            sums[excluded[1][entry]] = 0

        count, floor, least = uint64(0), _LOW, np.float32(0)
        if busy:
            for column in range(width):
                sums[column] /= scale * columns[column] + offset - overlap * sums[column]
        for start in range(uint64(0), slots, stride):
            if busy:
                above = False
                for lane in range(stride):
                    above |= sums[start + lane] > least
                if not above:
                    continue
                for column in range(start, start + stride):
                    key = _key(sums[column], column)
                    pool[count] = key
                    count += uint64(key > floor)
            else:
                for slot in range(start, min(start + stride, slots)):
                    column = uint64(touched[slot])
                    product, sums[column] = sums[column], 0
                    key = _key(product / (scale * columns[column] + offset - overlap * product), column)
                    pool[count] = key
                    count += uint64(key > floor)
            if count >= room:
                floor, count = _select(pool, count, k), uint64(k)
                least = np.uint32(floor >> uint64(32)).view(np.float32)
        if busy:
            for column in range(width):
                sums[column] = 0
        if count > k:
            _select(pool, count, k)
        for place in range(min(count, uint64(k))):
            keys[row, place] = pool[place]
