"""Bayesian personalised ranking (Rendle et al. 2009): maximise Σ ln σ(x_u·y_i − x_u·y_j) − λ‖Θ‖².

Item i is one that user u has, weighted by the strength of the preference, and j any other. The last entry of x_u is
fixed at 1, which makes the last of y_i the item's bias.
"""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt
from scipy.sparse import csr_array

from recsys_spark import limits
from recsys_spark.blocks import Dense
from recsys_spark.blocks.sparse import with_values
from recsys_spark.kernels.minibatch import Table
from recsys_spark.kernels.pairwise import bpr_epoch
from recsys_spark.kernels.start_values import start_values
from recsys_spark.models.base import Fitted, Model
from recsys_spark.models.dot import Dot
from recsys_spark.models.network import ITEM, USER, Network
from recsys_spark.models.one_task import Sampler, in_one_task, rows_among

_START_LENGTH = 0.1


class BPR(Model):
    search: ClassVar = {
        "regularisation": (0.001, 0.003, 0.01, 0.03, 0.1),
        "rank": (32, 64, 128),
        "iterations": (8, 15, 30, 60),
    }

    rank: int = Field(64, ge=2, le=limits.RANK)
    """The length of each vector, the bias included."""
    regularisation: float = Field(0.01, ge=0, le=10)
    """λ, counted once for each entry of a user or an item."""
    iterations: PositiveInt = 15
    """Passes over the feedback."""
    learning_rate: float = Field(1.0, gt=0, le=10)
    """Adagrad's, which is about the length of a vector's first steps."""

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        positive, keys = network.positive, {side: network.nodes[side].keys for side in (USER, ITEM)}
        sampler = Sampler.within_budget(network, user_bytes=12 * self.rank, item_bytes=12 * self.rank)

        def first_vectors(side: str, numbers: np.ndarray) -> Table:
            vectors = start_values(keys[side].take(numbers), self.rank, self.seed) * (_START_LENGTH / self.rank**0.5)
            vectors[:, -1] = side == USER
            if start is not None:
                earlier = start[side].take(numbers)
                np.copyto(vectors, earlier, where=earlier.any(axis=1, keepdims=True))
            return Table.of(vectors)

        def train() -> tuple[dict[str, tuple[np.ndarray, np.ndarray]], list[float]]:
            sample = sampler.draw(self.seed)
            X, Y = first_vectors(USER, sample.users), first_vectors(ITEM, sample.items)
            losses = self._ascend(sample.matrix, X, Y, self.learning_rate)
            return {USER: (sample.users, X.vectors), ITEM: (sample.items, Y.vectors)}, losses

        def user_vectors(block: csr_array, rows: range) -> np.ndarray:
            vectors = rows_among(rows, *trained.block(0)[USER])
            if sampler.share < 1:
                # Users outside the sample learn their own vectors against the finished items.
                numbers, Y = trained.block(0)[ITEM]
                theirs = block[:, numbers]
                left_out = np.flatnonzero(np.diff(theirs.indptr) * (vectors[:, -1] == 0))
                X = first_vectors(USER, rows.start + left_out)
                self._ascend(theirs[left_out], X, Table.of(Y), item_rate=0)
                vectors[left_out] = X.vectors
            return vectors

        trained, losses = in_one_task(network.engine, train)
        users = positive.map(user_vectors, positive.numbers())
        items = keys[ITEM].numbers().map(lambda rows: rows_among(rows, *trained.block(0)[ITEM]))
        return Fitted(Dot(users, items), factors={USER: users, ITEM: items}, losses=losses, notes=sampler.notes)

    def _ascend(self, R: csr_array, X: Table, Y: Table, item_rate: float) -> list[float]:
        if not R.nnz:
            return []
        random, R = np.random.default_rng(self.seed % 2**64), with_values(R, R.data / R.data.mean())
        fading = np.linspace(1, 0, self.iterations, endpoint=False) ** 0.5
        return [bpr_epoch(R, X, Y, self.regularisation, self.learning_rate * f, item_rate * f, random) for f in fading]
