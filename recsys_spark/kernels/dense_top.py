"""The k largest of x·y for each row x, without the matrix of all scores.

Items are visited from the longest vector to the shortest, one cache-sized tile at a time. Since x·y ≤ ‖x‖·‖y‖,
a user leaves as soon as that bound falls below the worst score in their heap. The result is exact.
"""

from typing import NamedTuple, Self

import numpy as np
from numba import njit
from scipy.sparse import csr_array

_TILE_USERS, _TILE_ITEMS, _STRIP = 128, 512, 64
_ROUNDING = 1.0002
"""Lifts the bound above the float32 error of a dot product of the largest rank."""
_EMPTY = np.iinfo(np.int64).min
_LOW_BITS = 2**31 - 1


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)).astype(np.float32)


class ByLength(NamedTuple):
    """The rows that are not all zero, longest first."""

    rows: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray) -> Self:
        length = lengths(vectors)
        rows = np.argsort(-length)[: np.count_nonzero(length)].astype(np.int32)
        return cls(rows, length[rows])

    def among(self, allowed: np.ndarray) -> "ByLength":
        kept = np.flatnonzero(allowed.take(self.rows))
        return ByLength(self.rows.take(kept), self.lengths.take(kept))


class DenseTop:
    """Each user's k best unseen items among those offered so far.

    A heap entry is one int64 that orders as (score, −item): the score's bits above the item's complement.
    """

    def __init__(self, users: np.ndarray, k: int, seen: csr_array) -> None:
        self._users, self._lengths = np.ascontiguousarray(users, np.float32), lengths(users)
        self._seen = seen
        self._heaps = np.full((len(users), k), _EMPTY)
        self._floors = np.full(len(users), np.finfo(np.float32).min)

    def offer(self, first: int, items: np.ndarray, order: ByLength) -> None:
        """Consider the rows of `items` that `order` names. Row 0 is item number `first`."""
        items = np.ascontiguousarray(items, np.float32)
        places = np.full(self._seen.shape[1], -1, np.int32)
        places[first:][order.rows] = np.arange(len(order.rows), dtype=np.int32)
        masks = _seen_by_tile(self._seen.indptr, self._seen.indices, places, len(order.rows) // _TILE_ITEMS + 1)
        _offer(self._users, self._lengths, items, first, *order, *masks, self._heaps, self._floors)

    def result(self) -> csr_array:
        best_first = np.sort(self._heaps, axis=1)[:, ::-1]
        filled = best_first != _EMPTY
        keys = best_first[filled]
        bits = (keys >> 32).astype(np.int32)
        scores = (bits ^ ((bits >> 31) & _LOW_BITS)).view(np.float32)
        starts = np.concatenate([[0], filled.sum(axis=1).cumsum()]).astype(np.int32)
        return csr_array((scores, (~keys & _LOW_BITS).astype(np.int32), starts), shape=self._seen.shape)


@njit(nogil=True, cache=True)
def _seen_by_tile(
    indptr: np.ndarray, indices: np.ndarray, places: np.ndarray, tiles: int
) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort of the seen pairs by tile. Each becomes user · _TILE_ITEMS + column, ascending in its tile."""
    starts = np.zeros(tiles + 2, np.int64)
    for item in indices:
        if places[item] >= 0:
            starts[places[item] // _TILE_ITEMS + 2] += 1
    for tile in range(tiles):
        starts[tile + 2] += starts[tile + 1]
    cells = np.zeros(starts[-1], np.int64)
    for user in range(len(indptr) - 1):
        for entry in range(indptr[user], indptr[user + 1]):
            place = places[indices[entry]]
            if place >= 0:
                cells[starts[place // _TILE_ITEMS + 1]] = user * _TILE_ITEMS + place % _TILE_ITEMS
                starts[place // _TILE_ITEMS + 1] += 1
    return starts, cells


@njit(nogil=True, cache=True)
def _offer(
    users: np.ndarray,
    user_lengths: np.ndarray,
    items: np.ndarray,
    first: int,
    order: np.ndarray,
    item_lengths: np.ndarray,
    seen_starts: np.ndarray,
    seen_cells: np.ndarray,
    heaps: np.ndarray,
    floors: np.ndarray,
) -> None:
    rank = users.shape[1]
    X, Y = np.zeros((_TILE_USERS, rank), np.float32), np.zeros((_TILE_ITEMS, rank), np.float32)
    scores = np.zeros((_TILE_USERS, _TILE_ITEMS), np.float32)
    group = np.zeros(_TILE_USERS, np.int64)
    for start in range(0, len(order), _TILE_ITEMS):
        width = min(_TILE_ITEMS, len(order) - start)
        for column in range(width):
            _copy(items[order[start + column]], Y[column])
        cell, last_cell = seen_starts[start // _TILE_ITEMS], seen_starts[start // _TILE_ITEMS + 1]
        user, anyone = 0, False
        while user < len(users):
            size = 0
            while user < len(users) and size < _TILE_USERS:
                if user_lengths[user] > 0 and user_lengths[user] * item_lengths[start] * _ROUNDING >= floors[user]:
                    _copy(users[user], X[size])
                    group[size] = user
                    size += 1
                user += 1
            if size:
                anyone = True
                np.dot(X[:size], Y.T, scores[:size])
            for slot in range(size):
                member, row = group[slot], scores[slot]
                while cell < last_cell and seen_cells[cell] // _TILE_ITEMS <= member:
                    if seen_cells[cell] // _TILE_ITEMS == member:
                        row[seen_cells[cell] % _TILE_ITEMS] = -np.inf
                    cell += 1
                for column in range(width, _TILE_ITEMS):
                    row[column] = -np.inf
                if _any_reaches(row, 0, _TILE_ITEMS, floors[member]):
                    floors[member] = _select(row, order[start:], first, heaps[member], floors[member])
        if not anyone:
            return


@njit(inline="always")
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    # target[:] = source takes seconds to compile.
    for index in range(len(source)):
        target[index] = source[index]


@njit(inline="always")
def _any_reaches(scores: np.ndarray, start: int, count: int, floor: np.float32) -> bool:
    """(scores[start : start + count] >= floor).any(), with no branch, so that it runs in vector registers."""
    found = np.int32(0)
    for offset in range(count):
        found = np.int32(found + np.int32(scores[np.uint64(start + offset)] >= floor))
    return bool(found)


@njit(nogil=True, cache=True)
def _select(scores: np.ndarray, rows: np.ndarray, first: int, heap: np.ndarray, floor: np.float32) -> np.float32:
    """Put the scores that belong there into the heap, and return its new floor."""
    for strip in range(0, _TILE_ITEMS, _STRIP):
        if not _any_reaches(scores, strip, _STRIP, floor):
            continue
        for column in range(strip, strip + _STRIP):
            if scores[np.uint64(column)] >= floor:
                bits = np.float32(scores[column] + np.float32(0)).view(np.int32)  # −0 + 0 = 0, so zeros tie
                key = _ordered(bits) << 32 | (_LOW_BITS - first - rows[column])
                if key > heap[0]:
                    _replace_least(heap, key)
                    if heap[0] != _EMPTY:
                        floor = np.int32(_ordered(heap[0] >> 32)).view(np.float32)
    return floor


@njit(inline="always")
def _ordered(bits: np.int32) -> np.int64:
    """A float's bits, as an integer that sorts as the float does. It is its own inverse."""
    return np.int64(bits) ^ ((np.int64(bits) >> 31) & _LOW_BITS)


@njit(inline="always")
def _replace_least(heap: np.ndarray, key: np.int64) -> None:
    parent, child, last = 0, 1, len(heap) - 1
    while child <= last:
        child += heap[np.uint64(min(child + 1, last))] < heap[np.uint64(child)]
        if heap[np.uint64(child)] >= key:
            break
        heap[np.uint64(parent)] = heap[np.uint64(child)]
        parent, child = child, 2 * child + 1
    heap[np.uint64(parent)] = key
