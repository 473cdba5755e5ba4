"""The ranker of every neighbourhood and meta-path model."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Sparse
from recsys_spark.blocks.sparse import RowSource
from recsys_spark.kernels.sparse_pairs import largest_terms, pair_products
from recsys_spark.kernels.sparse_top import sparse_top
from recsys_spark.models.base import Ranker


@dataclass
class _Gathered(Ranker):
    """The rows that one batch of users needs of each factor."""

    left: csr_array
    right: csr_array

    def top(self, users: np.ndarray, k: int, seen: csr_array, allowed: np.ndarray | None) -> csr_array:
        return sparse_top(self.left, self.right, k, excluded=seen, allowed=allowed)

    def score(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        return pair_products(self.left, self.right, pairs)


@dataclass
class Product(Ranker):
    """score = left·right. Only positive scores are listed."""

    left: RowSource
    """Users × middle nodes."""
    right: Sparse
    """Middle nodes × items."""
    through_items: bool = False
    """Whether the middle nodes are items, which can then be given as reasons."""

    def top(self, users: np.ndarray, k: int, seen: csr_array, allowed: np.ndarray | None) -> csr_array:
        return self.prepared(users).top(users, k, seen, allowed)

    def score(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        return self.prepared(users).score(users, pairs)

    def prepared(self, users: np.ndarray) -> Ranker:
        return _Gathered(*self.right.touched(self.left.take(users)))

    def because(self, users: np.ndarray, pairs: csr_array, liked: csr_array) -> np.ndarray:
        if not self.through_items:
            return super().because(users, pairs, liked)
        is_liked = csr_array((np.ones(liked.nnz, np.float32), liked.indices, liked.indptr), shape=liked.shape)
        voters = self.left.take(users).multiply(is_liked)
        items = np.append(voters.indices, -1).astype(np.int32)
        return items[largest_terms(*self.right.touched(voters), pairs)]
