"""Builds users' lists from ranked candidates."""

import numpy as np
from numba import njit
from scipy.sparse import csr_array


def first_unseen(order: np.ndarray, scores: np.ndarray, k: int, seen: csr_array) -> csr_array:
    """For each row of `seen`, the first k items of one shared `order` that it does not hold."""
    items, starts = _first_unseen(order, k, seen.indptr, seen.indices, seen.shape[1])
    return csr_array((scores[items], items, starts), shape=seen.shape)


@njit(nogil=True, cache=True)
def _first_unseen(
    order: np.ndarray, k: int, indptr: np.ndarray, indices: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    rows = len(indptr) - 1
    items, starts = np.empty(rows * min(k, len(order)), np.int32), np.zeros(rows + 1, np.int32)
    seen_by, filled = np.zeros(width, np.int32), 0
    for row in range(rows):
        for entry in range(indptr[row], indptr[row + 1]):
            seen_by[indices[entry]] = row + 1
        for item in order:
            if filled - starts[row] == k:
                break
            if seen_by[item] != row + 1:
                items[filled] = item
                filled += 1
        starts[row + 1] = filled
    return items[:filled], starts


class Slots:
    """k places for each user, filled from one source after another."""

    def __init__(self, users: int, k: int) -> None:
        self.counts = np.zeros(users, np.int32)
        self.items = np.zeros((users, k), np.int32)
        self.scores = np.zeros((users, k), np.float32)

    def extend(self, rows: np.ndarray, found: csr_array, categories: csr_array, cap: int) -> np.ndarray:
        """Append row i of `found` to the list of rows[i], with no item twice and at most `cap` of a category.

        Sources score on different scales, so a score is lowered where needed to keep each list descending.
        Returns the slot that each entry of `found` took, counting row by row, or −1.
        """
        taken = np.full(found.nnz, -1)
        _extend(
            *(self.counts, self.items, self.scores, taken, rows, cap),
            *(found.indptr, found.indices, found.data, np.zeros(found.shape[1], np.int32)),
            *(categories.indptr, categories.indices, np.zeros(categories.shape[1], np.int32)),
        )
        return taken


@njit(nogil=True, cache=True)
def _extend(
    counts: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    taken: np.ndarray,
    rows: np.ndarray,
    cap: int,
    indptr: np.ndarray,
    found: np.ndarray,
    found_scores: np.ndarray,
    listed_by: np.ndarray,
    category_starts: np.ndarray,
    categories: np.ndarray,
    used: np.ndarray,
) -> None:
    for place, row in enumerate(rows):
        count = counts[row]
        for item in items[row, :count]:
            listed_by[item] = place + 1
            for entry in range(category_starts[item], category_starts[item + 1]):
                used[categories[entry]] += 1
        for candidate in range(indptr[place], indptr[place + 1]):
            if count == items.shape[1]:
                break
            item = found[candidate]
            fits = listed_by[item] != place + 1
            for entry in range(category_starts[item], category_starts[item + 1]):
                fits &= used[categories[entry]] < cap
            if fits:
                for entry in range(category_starts[item], category_starts[item + 1]):
                    used[categories[entry]] += 1
                score = found_scores[candidate]
                scores[row, count] = min(score, scores[row, count - 1]) if count else score
                items[row, count], taken[candidate] = item, row * items.shape[1] + count
                count += 1
        counts[row] = count
        for item in items[row, :count]:
            for entry in range(category_starts[item], category_starts[item + 1]):
                used[categories[entry]] = 0
