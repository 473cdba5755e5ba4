"""The same list for everyone: the baseline, and the last fallback."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense
from recsys_spark.blocks.product import block_sums
from recsys_spark.blocks.sparse import with_values
from recsys_spark.kernels.listing import first_unseen
from recsys_spark.models.base import Fitted, Model, Ranker
from recsys_spark.models.network import LIKED, Network


@dataclass
class Popularity(Ranker):
    """Ranks every item, even one that nobody has touched, so a list is short only when no item is left."""

    items: Dense

    def score(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        return self.items.whole()[pairs.indices]

    def top(self, users: np.ndarray, k: int, seen: csr_array, allowed: np.ndarray | None) -> csr_array:
        order = self._order if allowed is None else self._order[allowed[self._order]]
        return first_unseen(order, self.items.whole(), k, seen)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(-self.items.whole(), kind="stable").astype(np.int32)


def popularity_in(network: Network) -> Dense:
    return network.positive.T.map(lambda block: block_sums(with_values(block, np.minimum(block.data, LIKED))))


class Popular(Model):
    """score(i) = Σ_u preference(u, i), over the users who did not dislike i. No user counts more than once."""

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        return Fitted(ranker=Popularity(popularity_in(network)))
