"""Collective matrix factorisation (after Singh and Gordon 2008): one factor matrix for each node type.

    `mf`'s objective  +  Σ_relations weight·Σ_ij loss(x_ij, z_i·z_j)

Absent pairs count as zeros: all of them under the squared loss, and a seeded sample under the others.
"""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.special import logit

from recsys_spark.blocks import Sparse
from recsys_spark.errors import InputError, suggest
from recsys_spark.models.base import Fitted, Schema
from recsys_spark.models.factoring.absent import with_zeros
from recsys_spark.models.factoring.losses import Confident, Logistic, Poisson
from recsys_spark.models.factoring.problem import RatingFactorisation, Start, ratings_for, standardised
from recsys_spark.models.factoring.terms import Side, Term
from recsys_spark.models.network import ITEM, RATINGS, USER, Network
from recsys_spark.settings import Settings

LossName = Literal["squared", "logistic", "poisson"]


class RelationSettings(Settings):
    weight: float = Field(1, ge=0, le=1e6)
    """Multiplies `relation_weight`. At 0, the relation is left out."""
    loss: LossName = "squared"
    """`logistic` reads an edge as 1, and `poisson` reads its weight as a count."""


class CMF(RatingFactorisation):
    search: ClassVar = {
        "regularisation": (0.3, 0.6, 1.2, 2, 3, 4.5),
        "relation_weight": (0.03, 0.1, 0.3, 1, 3),
    }

    relations: dict[str, RelationSettings] = Field(default_factory=dict)
    """By name. Relations that are not named take part with the defaults."""
    relation_weight: float = Field(1, ge=0, le=1e6)
    """The weight of every relation, against 1 for the feedback."""
    relation_alpha: float = Field(1, ge=0, le=1e6)
    """Under the squared loss, an edge counts as 1 + relation_alpha·its weight absent pairs."""
    zeros: int = Field(4, ge=1, le=100)
    """Under the other losses, the absent pairs to sample for each edge."""
    rated_weight: float = Field(1, ge=0, le=1e6)
    """For explicit feedback, the weight of who rated what, as one more relation of users and one of items."""

    def check(self, schema: Schema) -> None:
        for name in self.relations.keys() - schema.relations.keys():
            raise InputError(f"relations: there is no relation '{name}'; {suggest(name, schema.relations)}")

    def fit(self, network: Network, start: Start = None) -> Fitted:
        problem = self.problem(network, start)
        sides, terms = problem.sides, problem.terms
        for name, relation in network.edges.items():
            settings = self.relations.get(name, RelationSettings())
            if weight := self.relation_weight * settings.weight:
                for end in relation.source, relation.target:
                    sides.setdefault(end, self.side(end, network.nodes[end].keys, start))
                terms.append(
                    self._term(sides[relation.source], sides[relation.target], relation.matrix, settings.loss, weight)
                )
        ratings = ratings_for(self.feedback, network)
        if ratings is not None and self.rated_weight:
            rated = ratings.revalued(np.ones_like)
            raters, rateds = (self.side(f"{name} in ratings", sides[name].keys) for name in (USER, ITEM))
            terms += [
                self._term(*ends, rated, "squared", self.rated_weight)
                for ends in ((sides[USER], rateds), (raters, sides[ITEM]))
            ]
            problem.sides = {raters.name: raters, rateds.name: rateds, **sides}
        fitted = self.solve(problem)
        return replace(fitted, factors={name: fitted.factors[name] for name in sides})

    def _term(self, rows: Side, columns: Side, edges: Sparse, loss: LossName, weight: float) -> Term:
        if loss == "squared":
            return Term(rows, columns, edges, Confident(self.relation_alpha), weight, background=True)
        values = with_zeros(edges.revalued(np.sign) if loss == "logistic" else edges, rows.keys, self.zeros, self.seed)
        # With the link's offset at the mean, no factor is spent on the base rate.
        mean = max(standardised(values).offset, 1e-3)
        link = Logistic(float(logit(min(mean, 1 - 1e-3)))) if loss == "logistic" else Poisson(float(np.log(mean)))
        return Term(rows, columns, values, link, weight)
