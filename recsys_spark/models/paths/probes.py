"""Pairs of a user and an item on which to learn path weights."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.sparse import only, row_of_entries
from recsys_spark.kernels.hashing import uniform
from recsys_spark.models.network import ITEM, USER, Network

MOST_PROBES = 100_000
"""Weights are few, so the driver learns them from a sample of about this size."""


def pair_draws(block: csr_array, user_keys: np.ndarray, item_keys: Dense, seed: int) -> np.ndarray:
    """A number in [0, 1) for each entry, which depends on its two ids and not on the draw that made the holdout."""
    pattern, keys = item_keys.touched(block)
    return uniform(user_keys[row_of_entries(block)] + np.uint64((2 * seed + 1) % 2**64), keys[pattern.indices])


def drawn(network: Network, matrix: Sparse, low: float, high: float, seed: int) -> Sparse:
    """The entries whose draw is in [low, high)."""
    item_keys = network.nodes[ITEM].keys

    def pick(block: csr_array, user_keys: np.ndarray) -> csr_array:
        draws = pair_draws(block, user_keys, item_keys, seed)
        return only(block, (low <= draws) & (draws < high))

    return matrix.transform(pick, network.nodes[USER].keys)


def without_drawn(network: Network, share: float, seed: int) -> Network:
    """The network without the pairs whose draw is under `share`.

    A pair makes its user similar to everyone else who has its item, so a path can only be judged on pairs that it
    has not seen.
    """
    feedback, ratings = (
        None if matrix is None else drawn(network, matrix, share, 1, seed)
        for matrix in (network.feedback, network.ratings)
    )
    return replace(network, feedback=feedback, ratings=ratings, ages=None)
