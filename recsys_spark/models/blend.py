"""A learned ranking of the candidates of all models."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks.sparse import best_entries, with_values
from recsys_spark.kernels.perceptron import Perceptron, Scaler
from recsys_spark.models.features import Features

WITNESSES = 4
_TILE = 8192


@dataclass
class Blend:
    features: Features
    scaler: Scaler
    network: Perceptron

    def rank(
        self, users: np.ndarray, k: int, seen: csr_array, allowed: np.ndarray | None
    ) -> tuple[csr_array, np.ndarray]:
        """As `Ranker.top`, and for each entry the proposers that ranked it highest, padded with −1."""
        pool = self.features.pool(users, k, seen, allowed)
        columns = list(self.features.columns(users, pool).values())
        scores = np.empty(pool.pairs.nnz, np.float32)
        for tile in (slice(start, start + _TILE) for start in range(0, len(scores), _TILE)):
            scores[tile] = self.network.predict(self.scaler.rows(np.stack([each[tile] for each in columns])))
        ranked, places = best_entries(with_values(pool.pairs, scores), k)
        ranks = np.pad(pool.ranks[:, places].T, ((0, 0), (0, WITNESSES)), constant_values=np.inf)
        keenest = np.argsort(ranks, axis=1, kind="stable")[:, :WITNESSES]
        return ranked, np.where(np.isfinite(np.take_along_axis(ranks, keenest, axis=1)), keenest, -1)
