"""Neighbourhood models: what similar users touched, and what is similar to the items that a user touched."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from scipy.sparse import csr_array

from recsys_spark import limits
from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import inverse, thinned
from recsys_spark.blocks.sparse import with_values
from recsys_spark.config.similar import Measure, Overlap
from recsys_spark.errors import InputError
from recsys_spark.kernels.sparse_pairs import pair_products
from recsys_spark.models.base import Fitted, Model, Schema, Scorer
from recsys_spark.models.biases import Biases, fit_biases
from recsys_spark.models.measures import nearest_rows
from recsys_spark.models.network import ITEM, RATINGS, USER, Network
from recsys_spark.models.paths.language import parse_path
from recsys_spark.models.paths.planner import Planner
from recsys_spark.models.paths.similarity import measure_for, nearest
from recsys_spark.models.product import Product

_WORK_PER_ENTRY, _FREE_WORK = 2000, 10**10
"""Co-rating takes Σ degree² multiplications. Hubs are sampled only where that passes both of these."""


def votes(similar: csr_array, values: csr_array, pairs: csr_array, by_user: bool = True) -> tuple[np.ndarray, ...]:
    """(Σ w·value, Σ w) for each pair, over the neighbours that have a value."""
    present = with_values(values, np.ones(values.nnz, np.float32))
    operands = ((similar, side) if by_user else (side, similar) for side in (values, present))
    return tuple(pair_products(left, right, pairs) for left, right in operands)


def mean_value(matrix: Sparse) -> float:
    count, total = matrix.sum(lambda block: (block.nnz, block.data.sum(dtype=np.float64)))
    return float(total / max(count, 1))


def co_visits(network: Network, binary: bool) -> Sparse:
    """What items are compared by. A dislike may link two items, but it never votes for the user who gave it."""
    return network.preferences.revalued(np.ones_like) if binary else network.positive


def without_hubs(columns: Sparse, keys: Dense, prune: int | None, notes: list[str]) -> Sparse:
    """The right-hand side of a co-rating product, with its longest rows sampled where that is needed or asked for."""
    if prune is None:
        entries, work = columns.sum(lambda block: (block.nnz, (np.diff(block.indptr).astype(np.float64) ** 2).sum()))
        if work <= max(_FREE_WORK, _WORK_PER_ENTRY * entries):
            return columns
        prune = max(_WORK_PER_ENTRY, _FREE_WORK // entries)
    columns, hubs = thinned(columns, prune, keys)
    if hubs:
        notes.append(f"co-rating: pruned {hubs:,} hubs to {prune:,} links; a larger prune keeps more")
    return columns


@dataclass
class NeighbourRatings(Scorer):
    """The biases, plus Σ w·residual / (Σ w + damping) over the neighbours."""

    biases: Biases
    residuals: Sparse
    similar: Sparse
    by_user: bool
    damping: float

    def score(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        if self.by_user:
            similar, residuals = self.residuals.touched(self.similar.take(users))
        else:
            residuals, similar = self.similar.touched(self.residuals.take(users))
        sums, weights = votes(similar, residuals, pairs, self.by_user)
        return self.biases.score(users, pairs) + sums * inverse(weights + np.float32(self.damping))


class _KNN(Model):
    node_type: ClassVar[str]
    untuned: ClassVar[Mapping[str, float]]
    """The defaults where neither a measure nor a path is named. A named measure is exactly its definition."""

    measure: Measure | None = None
    """By default cosine; with a path, PathSim for a round trip and HeteSim for any other."""
    path: str | None = None
    """A meta path to compare along, in place of co-rating."""
    k: int = Field(200, ge=1, le=limits.K)
    """Neighbours kept for each."""
    shrinkage: NonNegativeFloat = 0
    """Added to the measure's denominator, so that a small overlap counts for less. See `untuned`."""
    binary: bool = False
    """Whether co-rating counts each pair as 1, whatever its strength. Between items, that includes dislikes."""
    discount: float = Field(0, ge=0, le=1)
    """In co-rating, a common neighbour counts 1/degree^discount, so that a rare one says more. See `untuned`."""
    damping: NonNegativeFloat = 10
    """A rating prediction is drawn towards the biases as if by this many more neighbours."""
    prune: PositiveInt | None = None
    """Follow at most this many links from any node. By default, only hubs that would swamp the work are sampled."""

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        return values if values.get("measure") or values.get("path") else {**cls.untuned, **values}

    def check(self, schema: Schema) -> None:
        if self.path is not None:
            measure_for(parse_path(self.path, schema, self.node_type, self.node_type), self.measure, schema)
        elif self.measure not in (None, *get_args(Overlap)):
            raise InputError(f"measure '{self.measure}' needs a path, such as path = \"item-user-item\"")

    def _neighbours(self, network: Network, rows: Sparse, columns: Sparse) -> tuple[Sparse, list[str]]:
        if self.path is not None:
            planner = Planner(network, self.prune)
            path = parse_path(self.path, planner.schema, self.node_type, self.node_type)
            return nearest(planner, path, self.measure, self.k, self.shrinkage), planner.notes
        notes: list[str] = []
        columns = without_hubs(columns, network.nodes[self.node_type].keys, self.prune, notes)
        return nearest_rows(rows, columns, self.measure or "cosine", self.k, self.shrinkage, self.discount), notes

    def _predictor(self, network: Network, similar: Sparse) -> Scorer | None:
        if network.ratings is None:
            return None
        biases, damping = fit_biases(network.ratings), self.damping * mean_value(similar)
        return NeighbourRatings(biases, biases.residuals(network.ratings), similar, self.node_type == USER, damping)


class UserKNN(_KNN):
    """score(u, i) = Σ w_uv·r_vi over u's k nearest users v."""

    node_type: ClassVar[str] = USER
    untuned: ClassVar[Mapping[str, float]] = {"discount": 0.25}
    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {
        "k": (50, 100, 200, 400, 800),
        "discount": (0, 0.25, 0.5),
        "binary": (False, True),
        "shrinkage": (0, 5, 20),
    }

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        compared = network.relations[RATINGS].matrix if self.binary else network.positive
        similar, notes = self._neighbours(network, compared, compared.T)
        return Fitted(Product(similar, network.positive), self._predictor(network, similar), notes=notes)


class ItemKNN(_KNN):
    """score(u, i) = Σ r_uj·w_ji over u's items j that are neighbours of i."""

    node_type: ClassVar[str] = ITEM
    untuned: ClassVar[Mapping[str, float]] = {"discount": 0.25, "shrinkage": 50}
    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {
        "shrinkage": (0, 5, 20, 50, 150, 500),
        "neighbours_of": ("history", "candidate"),
        "discount": (0, 0.25, 0.5),
        "binary": (False, True),
        "k": (20, 50, 100, 200, 500),
    }

    neighbours_of: Literal["history", "candidate"] = "history"
    """Whether i must be among the k nearest of the user's item, which scores faster, or that item among i's."""

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        compared = co_visits(network, self.binary)
        similar, notes = self._neighbours(network, compared.T, compared)
        similar = similar if self.neighbours_of == "history" else similar.T
        ranker = Product(network.positive, similar, through_items=True)
        return Fitted(ranker, self._predictor(network, similar), notes=notes)
