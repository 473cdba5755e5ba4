"""Skip-gram with negative sampling, on one thread and so repeatable.

A user's items have no order, so they are shuffled into baskets, and each item of a basket is the context of every
other. A basket's pairs share their negatives, which turns hundreds of small dot products into three matrix products.
"""

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from recsys_spark.kernels.minibatch import Table, ascend, exponentiate, gather, shuffled_baskets

_NOISE_ITEMS = 16


def skip_gram_epoch(
    R: csr_array,
    U: Table,
    V: Table,
    noise: np.ndarray,
    window: int,
    negatives: float,
    ridge: float,
    rate: float,
    random: np.random.Generator,
) -> None:
    """Ascend Σ_i [mean over j of ln σ(u_i·v_j) + negatives · mean over n of ln σ(−u_i·v_n)], in place.

    i is each entry of R, j the others of its basket, and n a draw from `noise`. Each i also pays
    ridge/2 · (‖u_i‖² + ‖v_i‖²).
    """
    entries, baskets = shuffled_baskets(R, window, random)
    drawn = noise[random.integers(len(noise), size=(len(baskets), _NOISE_ITEMS), dtype=np.int32)]
    _epoch(R.indices[entries], baskets, drawn, U, V, window, *np.array([negatives, ridge, rate], np.float32))


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _epoch(
    items: np.ndarray,
    baskets: np.ndarray,
    drawn: np.ndarray,
    U: Table,
    V: Table,
    window: int,
    negatives: np.float32,
    ridge: np.float32,
    rate: np.float32,
) -> None:
    most, rank, one = window + _NOISE_ITEMS, U.vectors.shape[1], np.float32(1)
    members, cells = np.empty(most, np.int32), np.empty(window * most, np.float32)
    u, v = np.empty((most, rank), np.float32), np.empty((most, rank), np.float32)
    u_gradient, v_gradient = np.empty((most, rank), np.float32), np.empty((most, rank), np.float32)
    for basket in range(len(baskets)):
        start, size = baskets[basket, 1], baskets[basket, 2] - baskets[basket, 1]
        if size < 2:
            continue
        width = size + _NOISE_ITEMS
        for slot in range(width):
            members[slot] = items[start + slot] if slot < size else drawn[basket, slot - size]
        gather(U, members[:size], u)
        gather(V, members[:width], v)

        G = cells[: size * width].reshape(size, width)
        np.dot(u[:size], v[:width].T, G)
        exponentiate(cells[: size * width])
        for cell in range(size * width):
            cells[cell] /= one + cells[cell]
        positive, negative = np.float32(1 / (size - 1)), np.float32(negatives / _NOISE_ITEMS)
        for row in range(size):
            for column in range(size):
                G[row, column] = positive * (one - G[row, column])
            for column in range(_NOISE_ITEMS):
                G[row, np.uint64(size + column)] *= -negative
            G[row, row] = 0
        np.dot(G, v[:width], u_gradient[:size])
        np.dot(G.T, u[:size], v_gradient[:width])
        for row in range(size):
            for f in range(rank):
                u_gradient[row, f] -= ridge * u[row, f]
                v_gradient[row, f] -= ridge * v[row, f]

        ascend(U, members[:size], u_gradient, rate)
        ascend(V, members[:width], v_gradient, rate)
