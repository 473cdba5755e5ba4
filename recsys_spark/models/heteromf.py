"""Context-dependent factorisation (after Jamali and Lakshmanan 2013).

Each node has a base factor b. Its factor in context l is drawn around M_l·b, and every context learns its own noise
and its own spread around the base, so a large context cannot drown a small one.
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.dense import block_indices
from recsys_spark.models.base import Fitted, Model, Schema
from recsys_spark.models.biases import Biases, fit_biases
from recsys_spark.models.dot import Dot
from recsys_spark.models.factoring.absent import with_zeros
from recsys_spark.models.factoring.by_category import ByCategory, Memberships, check_categories
from recsys_spark.models.factoring.contexts import Facet, item_contexts, per_context, split_by_column, whole_relation
from recsys_spark.models.factoring.mean_field import MeanField
from recsys_spark.models.factoring.problem import Start, cautious, ratings_for, standardised
from recsys_spark.models.network import CATEGORY, ITEM, USER, Network


class HeteroMF(Model):
    search: ClassVar = {"rank": (4, 8, 16, 32)}

    feedback: Literal["explicit", "implicit"] | None = None
    """By default, explicit where there are ratings. Only an explicit model predicts them."""
    contexts: Literal["relations", "categories"] = "relations"
    """One context for the ratings and one for each relation, or else one for the ratings in each item category."""
    max_contexts: int = Field(32, ge=1, le=256)
    """The most contexts to make of categories. The categories with the fewest ratings share the last."""
    rank: int = Field(8, ge=1, le=128)
    """The length of each vector."""
    iterations: int = Field(20, ge=1, le=1000)
    """Rounds of EM."""
    zeros: int = Field(4, ge=1, le=100)
    """The absent pairs to sample for each edge of a relation, and for each event."""

    @property
    def aims_at_ratings(self) -> bool:
        return self.feedback != "implicit"

    def check(self, schema: Schema) -> None:
        if self.contexts == "categories":
            check_categories(schema)

    def fit(self, network: Network, start: Start = None) -> Fitted:
        keys = {name: nodes.keys for name, nodes in network.nodes.items()}
        ratings = ratings_for(self.feedback, network)
        biases = None if ratings is None else fit_biases(ratings)
        if ratings is None or biases is None:
            values, unit = _in_units(with_zeros(network.positive, keys[USER], self.zeros, self.seed))
        else:
            values, unit = _in_units(biases.residuals(ratings))

        categories = network.between(ITEM, CATEGORY) if self.contexts == "categories" else None
        if categories is not None:
            relations = [split_by_column(USER, ITEM, values, *item_contexts(categories, values, self.max_contexts))]
        else:
            relations = [whole_relation(USER, ITEM, values)]
            for relation in network.edges.values():
                edges, _ = _in_units(with_zeros(relation.matrix, keys[relation.source], self.zeros, self.seed))
                relations.append(whole_relation(relation.source, relation.target, edges))
        posterior = MeanField(relations, keys, start or {}, self.rank, self.seed)
        fitted = Fitted(factors=posterior.bases, losses=posterior.run(self.iterations))
        if ratings is not None and self.half_life_days is not None:
            fitted.notes.append("half_life_days is not used: all ratings of a context share one noise level")

        users, items = relations[0]
        z_users, z_items = posterior.factors(users), posterior.factors(items).map(lambda z: z * np.float32(unit))
        shared = Dot(z_users, z_items)
        if categories is not None:
            # z_uc·z_i = b_u·(M_cᵀ·z_i) + (z_uc − M_c·b_u)·z_i, and the second part is 0 where u has no data in c.
            back = users.transfer.transpose(0, 2, 1)
            pulled_back = z_items.map(lambda z, layout: per_context(back, layout[:, 1], z), items.layout)
            shared = Dot(posterior.bases[USER], pulled_back)
        fitted.ranker = shared
        if ratings is not None and biases is not None:
            fitted.predictor = predictor = _with_biases(shared, biases)
            fitted.ranker = shared = cautious(predictor, ratings, unit, self.rank)
        if categories is not None:
            own = _memberships(users, _deviations(users, z_users, posterior.bases[USER]), keys[USER])
            parts = own, _memberships(items, z_items, keys[ITEM])
            fitted.ranker = ByCategory(shared, *parts)
            fitted.predictor = None if ratings is None else ByCategory(predictor, *parts)
        return fitted


def _in_units(values: Sparse) -> tuple[Sparse, float]:
    unit = standardised(values, centred=False).unit
    return values.revalued(lambda x: x / unit), unit


def _with_biases(dot: Dot, biases: Biases) -> Dot:
    mean = np.float32(biases.mean)
    return Dot(
        dot.users.map(lambda z, b: np.column_stack([z, b, np.ones_like(b)]), biases.users),
        dot.items.map(lambda z, b: np.column_stack([z, np.ones_like(b), mean + b]), biases.items),
    )


def _deviations(facet: Facet, factors: Dense, base: Dense) -> Dense:
    transfer = facet.transfer

    def deviate(index: int, z: np.ndarray, layout: np.ndarray) -> np.ndarray:
        return z - per_context(transfer, layout[:, 1], base.block(index)[layout[:, 0]])

    return block_indices(factors).map(deviate, factors, facet.layout)


def _memberships(facet: Facet, vectors: Dense, nodes: Dense) -> Memberships:
    layouts, count = facet.layout, facet.contexts

    def pattern(index: int, keys: np.ndarray) -> csr_array:
        layout = layouts.block(index)
        return csr_array((np.ones(len(layout), np.float32), tuple(layout.T)), shape=(len(keys), count))

    categories = Sparse.from_blocks(block_indices(nodes).map(pattern, nodes), np.array([0, count]))
    return Memberships.of(categories, vectors)
