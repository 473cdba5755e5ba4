"""BPR's gradient steps, on one thread and so repeatable.

Late in a fit, nearly every random negative is already ranked low and teaches nothing. So each positive meets a
hundred at once. A batch of users shares them, which makes their scores and gradients matrix products, and a pair
costs one division, because σ(x_uj − x_ui) = exp x_uj / (exp x_ui + exp x_uj).
"""

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from recsys_spark.kernels.minibatch import Table, ascend, exponentiate, gather, shuffled_baskets
from recsys_spark.kernels.pair_dots import dot

_BASKET, _BATCH, _NEGATIVES = 16, 32, 128


def bpr_epoch(
    R: csr_array, X: Table, Y: Table, ridge: float, user_rate: float, item_rate: float, random: np.random.Generator
) -> float:
    """Ascend Σ r_ui · [mean over j of ln σ(x_u·y_i − x_u·y_j) − ridge/2 · (‖x_u‖² + ‖y_i‖²)], in place.

    j is any item, and counts 0 where the user has it. X's last column is left as it is.
    Returns the mean of −ln σ over one sampled pair from each basket.
    """
    entries, baskets = shuffled_baskets(R, _BASKET, random)
    deck = random.permutation(np.arange(R.shape[1], dtype=np.int32))
    constants = np.array([ridge, user_rate, item_rate], np.float32)
    return _epoch(R.indptr, R.indices[entries], R.data[entries], baskets, deck, X, Y, *constants)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _epoch(
    indptr: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    baskets: np.ndarray,
    deck: np.ndarray,
    X: Table,
    Y: Table,
    ridge: np.float32,
    user_rate: np.float32,
    item_rate: np.float32,
) -> float:
    rank, width = X.vectors.shape[1], min(_NEGATIVES, len(deck))
    users, negatives = np.empty(_BATCH, np.int32), np.empty(width, np.int32)
    slots = np.full(len(deck), width, np.int32)  # Slot `width` takes the writes for items that were not drawn.
    x, x_gradient = np.empty((_BATCH, rank), np.float32), np.empty((_BATCH, rank), np.float32)
    y, y_gradient = np.empty((_BASKET, rank), np.float32), np.empty((_BASKET, rank), np.float32)
    z, z_gradient = np.empty((width, rank), np.float32), np.empty((width, rank), np.float32)
    G, pull = np.empty((_BATCH, width), np.float32), np.empty((_BATCH, rank), np.float32)
    liked, others = np.empty(_BASKET, np.float32), np.empty(width + 1, np.float32)
    loss, measured = 0.0, 0
    for first in range(0, len(baskets), _BATCH):
        size = min(_BATCH, len(baskets) - first)
        for slot in range(width):
            negatives[slot] = deck[(first // _BATCH * width + slot) % len(deck)]
            slots[negatives[slot]] = slot
        for member in range(size):
            users[member] = baskets[first + member, 0]
        gather(X, users[:size], x)
        gather(Y, negatives, z)
        np.dot(x[:size], z.T, G[:size])

        for member in range(size):
            start, stop, user, slopes = baskets[first + member, 1], baskets[first + member, 2], users[member], G[member]
            exponentiate(slopes)
            for slot in range(width):
                others[slot], slopes[slot] = slopes[slot], 0
            for entry in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
                others[np.uint32(slots[np.uint32(items[entry])])] = 0
            gather(Y, items[start:stop], y)
            for place in range(stop - start):
                liked[place] = dot(x, member, y, place)
            exponentiate(liked[: stop - start])
            if others[member % width] > 0:
                loss, measured = loss + np.log1p(others[member % width] / liked[0]), measured + 1

            pull[member] = 0
            for place in range(stop - start):
                weight, own, slope = weights[start + place], liked[place], np.float32(0)
                share, shrink = weight / np.float32(width), weight * ridge
                for slot in range(width):
                    wrong = share * others[slot] / (own + others[slot])
                    slopes[slot] -= wrong
                    slope += wrong
                for f in range(rank):
                    pull[member, f] += slope * y[place, f] - shrink * x[member, f]
                    y_gradient[place, f] = slope * x[member, f] - shrink * y[place, f]
            if item_rate:
                ascend(Y, items[start:stop], y_gradient, item_rate)

        np.dot(G[:size], z, x_gradient[:size])
        for member in range(size):
            for f in range(rank):
                x_gradient[member, f] += pull[member, f]
            x_gradient[member, rank - 1] = 0
        ascend(X, users[:size], x_gradient, user_rate)
        if item_rate:
            np.dot(G[:size].T, x[:size], z_gradient)
            ascend(Y, negatives, z_gradient, item_rate)
        for item in negatives:
            slots[item] = width
    return loss / max(measured, 1)
