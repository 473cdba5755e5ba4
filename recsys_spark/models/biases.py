"""The baseline of every rating predictor: r_ui ≈ μ + b_u + b_i."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.sparse import row_of_entries, with_values
from recsys_spark.models.base import Scorer

_SWEEPS = 6
_FIRST_SHRINKAGE, _LEAST_SHRINKAGE, _MOST_SHRINKAGE = 5.0, 1.0, 100.0


@dataclass
class Biases(Scorer):
    mean: float
    users: Dense
    items: Dense
    """One value for each node, and 0 for a node with no ratings."""

    def score(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        return self._on_entries(pairs, self.users.take(users))

    def residuals(self, ratings: Sparse) -> Sparse:
        return ratings.transform(
            lambda block, users: with_values(block, block.data - self._on_entries(block, users)), self.users
        )

    def _on_entries(self, pairs: csr_array, users: np.ndarray) -> np.ndarray:
        pattern, items = self.items.touched(pairs)
        predictions = np.repeat(users + np.float32(self.mean), np.diff(pairs.indptr)) + items.take(pattern.indices)
        return predictions.astype(np.float32, copy=False)


def fit_biases(ratings: Sparse) -> Biases:
    """Minimise Σ (r − μ − b_u − b_i)² + λ_users·Σ b_u² + λ_items·Σ b_i², one side at a time.

    Each λ is estimated along the way, as the variance of the noise over that of the side's biases (MacKay's
    evidence updates), so there is nothing to tune.
    """
    count, total = ratings.sum(lambda block: (block.nnz, block.data.sum(dtype=np.float64)))
    mean = float(total / max(count, 1))
    users = _Side(ratings, ratings.map(lambda block: np.zeros(block.shape[0], np.float32)))
    items = _Side(ratings.T, users.biases)
    for _ in range(_SWEEPS):
        for side, other in ((items, users), (users, items)):
            mean += side.drift
            side.solve(mean, other, count)
    return Biases(mean, users.biases, items.biases)


@dataclass
class _Side:
    ratings: Sparse
    biases: Dense
    shrinkage: float = _FIRST_SHRINKAGE
    freedom: float = 0.0
    """The effective number of parameters, Σ n / (n + λ)."""
    drift: float = 0.0
    """What the biases have in common, which belongs in μ."""

    def solve(self, mean: float, other: "_Side", count: int) -> None:
        fixed, shrinkage = other.biases, self.shrinkage

        def solve_block(block: csr_array) -> tuple[np.ndarray, Any]:
            pattern, known = fixed.touched(block)
            left = block.data - np.float64(mean) - known.take(pattern.indices)
            n, sums = np.diff(block.indptr), np.bincount(row_of_entries(block), left, block.shape[0])
            b = sums / (n + shrinkage)
            error = left @ left - 2 * b @ sums + n @ b**2
            return b.astype(np.float32), (error, b.sum(), b @ b, (n / (n + shrinkage)).sum())

        self.biases, (error, total, squares, self.freedom) = self.ratings.map_sum(solve_block)
        if squares > 0:
            noise = error / max(count - self.freedom - other.freedom, 1)
            self.shrinkage = float(np.clip(noise * self.freedom / squares, _LEAST_SHRINKAGE, _MOST_SHRINKAGE))
            self.drift = float(total / self.freedom)
        else:
            self.drift = 0.0
