"""What every factor model scores with: the dot product of a user's vector and an item's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.sparse import only
from recsys_spark.kernels.dense_top import ByLength, DenseTop, lengths
from recsys_spark.kernels.pair_dots import nearest_entries, pair_dots
from recsys_spark.models.base import Ranker


@dataclass
class Dot(Ranker):
    """score(u, i) = x_u·y_i, with any biases as extra columns. An all-zero user or item is in no list."""

    users: Dense
    items: Dense

    def score(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        pattern, items = self.items.touched(pairs)
        return pair_dots(pattern, self.users.take(users), items)

    def top(self, users: np.ndarray, k: int, seen: csr_array, allowed: np.ndarray | None) -> csr_array:
        best = DenseTop(self.users.take(users), k, seen)
        for first, items in self.items.chunks():
            span = first, len(items)
            if span not in self._orders:
                self._orders[span] = ByLength.of(items)
            order = self._orders[span]
            best.offer(first, items, order if allowed is None else order.among(allowed[first:]))
        return best.result()

    def because(self, users: np.ndarray, pairs: csr_array, liked: csr_array) -> np.ndarray:
        """The liked item whose vector has the largest cosine with the listed item's."""
        entries = nearest_entries(*self.items.touched(pairs), *self.items.touched(liked))
        return np.append(liked.indices, -1).astype(np.int32)[entries]

    @cached_property
    def _orders(self) -> dict[tuple[int, int], ByLength]:
        return {}


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    length = lengths(vectors)[:, None]
    return np.divide(vectors, length, out=np.zeros(vectors.shape, np.float32), where=length > 0)


def neighbours(vectors: Dense, k: int, allowed: np.ndarray | None = None) -> Sparse:
    """Each row's k nearest other rows among the `allowed` ones, by cosine where that is positive."""
    units = vectors.map(unit_rows)
    cosine = Dot(units, units)

    def nearest(rows: range) -> csr_array:
        itself = eye_array(len(rows), len(units), k=rows.start, format="csr")
        best = cosine.top(np.arange(rows.start, rows.stop), k, itself, allowed)
        return only(best, best.data > 0)

    return Sparse.from_blocks(units.numbers().map(nearest), vectors.cuts)
