"""item2vec (Barkan and Koenigstein 2016): skip-gram with negative sampling over each user's set of items."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from recsys_spark import limits
from recsys_spark.blocks import Dense
from recsys_spark.blocks.sparse import only
from recsys_spark.kernels.minibatch import Table
from recsys_spark.kernels.skip_gram import skip_gram_epoch
from recsys_spark.kernels.start_values import start_values
from recsys_spark.models.base import Fitted, Model
from recsys_spark.models.dot import Dot, unit_rows
from recsys_spark.models.network import ITEM, USER, Network
from recsys_spark.models.one_task import Sampler, in_one_task, rows_among

_START_LENGTH = 0.1
_LEAST_VARIANCE = 0.02
"""As a share of the mean. It keeps whitening from blowing up directions that hold only noise."""
_NOISE_POWER = 0.75
_NOISE_SLOTS = 32
"""For each item, on average, in the table that negatives are drawn from."""


class Item2Vec(Model):
    search: ClassVar = {"popularity": (0.1, 0.25, 0.4, 0.7, 1), "rank": (32, 64, 128, 256), "iterations": (5, 10, 20)}

    rank: int = Field(128, ge=1, le=limits.RANK)
    """The length of each vector."""
    iterations: PositiveInt = 10
    """Passes over the feedback."""
    window: int = Field(32, ge=2, le=256)
    """In each pass, a user's items are shuffled into baskets of at most this many, which are each other's context."""
    negatives: float = Field(15, gt=0, le=100)
    """The weight of the negatives against each positive pair."""
    regularisation: float = Field(0.01, ge=0, le=10)
    """λ, counted once for each entry of an item. It keeps rare items from memorising their few users."""
    subsample: PositiveFloat = 1e-3
    """An item with a share f of the feedback is kept in a pass with chance √(subsample / f)."""
    learning_rate: float = Field(3.0, gt=0, le=10)
    """Adagrad's, which is about the length of a vector's first steps."""
    popularity: float = Field(0.25, ge=0, le=1)
    """Lists multiply the cosine by the item's popularity to this power. Neighbours use the cosine alone."""

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        positive, keys = network.positive, network.nodes[ITEM].keys
        sampler = Sampler.within_budget(network, user_bytes=128, item_bytes=28 * self.rank + 4 * _NOISE_SLOTS)

        def train() -> tuple[tuple[np.ndarray, np.ndarray], int]:
            sample = sampler.draw(self.seed)
            return (sample.items, self._train(sample.matrix, keys.take(sample.items))), 0

        def by_popularity(units: np.ndarray, users: csr_array) -> np.ndarray:
            return units * np.asarray(users.sum(axis=1) ** self.popularity, np.float32)[:, None]

        trained, _ = in_one_task(network.engine, train)
        items = keys.numbers().map(lambda rows: rows_among(rows, *trained.block(0)))
        users = positive.times(items).map(unit_rows)
        ranker = Dot(users, items.map(by_popularity, positive.T))
        return Fitted(ranker, factors={USER: users, ITEM: items}, notes=sampler.notes)

    def _train(self, R: csr_array, keys: np.ndarray) -> np.ndarray:
        """A unit vector for each column of R, or zeros for one that shares no user with another."""
        if not R.nnz:
            return np.zeros((len(keys), self.rank), np.float32)
        random = np.random.default_rng(self.seed % 2**64)
        U = Table.of(start_values(keys, self.rank, self.seed) * (_START_LENGTH / self.rank**0.5))
        V = Table.of(np.zeros_like(U.vectors))
        counts = np.bincount(R.indices)
        # In a small catalogue every item has a large share, and only those above the mean are frequent.
        chance = np.sqrt(max(self.subsample * R.nnz, counts.mean()) / counts).astype(np.float32)
        chance = chance[R.indices] * np.minimum(R.data / R.data.mean(), 1)
        odds = counts**_NOISE_POWER
        noise = np.repeat(np.arange(len(keys), dtype=np.int32), np.ceil(odds / odds.mean() * _NOISE_SLOTS).astype(int))
        for fading in np.linspace(1, 0, self.iterations, endpoint=False) ** 0.5:
            kept = only(R, random.random(R.nnz, np.float32) < chance)
            skip_gram_epoch(
                kept, U, V, noise, self.window, self.negatives, self.regularisation, self.learning_rate * fading, random
            )
        has_company = (np.diff(R.indptr) > 1) @ R > 0
        vectors = np.zeros_like(U.vectors)
        if has_company.any():
            vectors[has_company] = _embedding(U.vectors[has_company], V.vectors[has_company])
        return vectors


def _embedding(U: np.ndarray, V: np.ndarray) -> np.ndarray:
    """Both of an item's vectors, added and whitened. Otherwise a few directions that all items share rule cosines."""
    both = unit_rows(unit_rows(U - U.mean(axis=0)) + unit_rows(V - V.mean(axis=0)))
    variances, axes = np.linalg.eigh((both.T @ both).astype(np.float64))
    whitening = axes / np.sqrt(variances + _LEAST_VARIANCE * max(variances.mean(), 1e-6)) @ axes.T
    return unit_rows(both @ whitening.astype(np.float32))
