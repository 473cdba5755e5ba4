"""Collective matrix factorisation (after Singh and Gordon 2008): one factor matrix for each node type.

    `mf`'s objective  +  Σ_relations weight·Σ_ij loss(x_ij, z_i·z_j)

Absent pairs count as zeros: all of them under the squared loss, and a seeded sample under the others.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark.blocks import Sparse
from recsys_spark.errors import InputError, suggest
from recsys_spark.models.base import Fitted, Schema, Scorer
from recsys_spark.models.factoring.absent import with_zeros
from recsys_spark.models.factoring.losses import BREGMAN, Bregman, Confident
from recsys_spark.models.factoring.problem import Problem, RatingFactorisation, Start, standardised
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
    search: ClassVar = {"relation_weight": (0.03, 0.1, 0.3, 1, 3), "regularisation": (1, 2, 3.1, 4, 6, 9)}
    implicit_defaults: ClassVar = {**RatingFactorisation.implicit_defaults, "relation_weight": 0.3}

    iterations: int = Field(20, ge=1, le=1000)
    """Passes over all rows."""
    regularisation: float = Field(3.1, ge=1e-9, le=1e9)
    """λ."""
    loss: LossName = "squared"
    """The loss on the feedback. `logistic` suits ratings that crowd the ends of their scale, and `poisson` counts."""
    relations: dict[str, RelationSettings] = Field(default_factory=dict)
    """By name. Relations that are not named take part with the defaults."""
    relation_weight: float = Field(0.1, ge=0, le=1e6)
    """The weight of every relation, against 1 for the feedback."""
    relation_alpha: float = Field(10, ge=0, le=1e6)
    """What `alpha` is to implicit feedback, for the relations."""
    rated_weight: float = Field(0.1, ge=0, le=1e6)
    """For explicit feedback, the weight of one more relation: who rated what."""
    zeros: int = Field(4, ge=1, le=100)
    """Under the logistic and Poisson losses, the absent pairs to sample for each edge."""

    def check(self, schema: Schema) -> None:
        known = schema.relations.keys() - {RATINGS}
        if RATINGS in self.relations:
            raise InputError("relations: the ratings have weight 1; set their loss with the model's own `loss`")
        for name in self.relations.keys() - known:
            raise InputError(f"relations: there is no relation '{name}'; {suggest(name, known)}")

    def fit(self, network: Network, start: Start = None) -> Fitted:
        problem = self.problem(network, start)
        sides, users, items = dict(problem.sides), problem.sides[USER], problem.sides[ITEM]
        low, span = self._set_loss(problem, network)
        for name, relation in network.edges.items():
            settings = self.relations.get(name, RelationSettings())
            if weight := self.relation_weight * settings.weight:
                for end in relation.source, relation.target:
                    problem.sides[end] = sides.setdefault(end, self.side(end, network.nodes[end].keys, start))
                rows, columns = sides[relation.source], sides[relation.target]
                term = self._edges(rows, columns, relation.matrix, settings.loss, weight, self.relation_alpha)
                problem.terms += self._through_roles(name, term, problem) if rows is columns else [term]
        if problem.explicit and self.rated_weight:
            rated = network.preferences.revalued(np.ones_like)
            term = self._edges(users, items, rated, "squared", self.rated_weight, self.relation_alpha)
            problem.terms += self._through_roles(RATINGS, term, problem)
        fitted = self.solve(problem)
        fitted.factors = {name: fitted.factors[name] for name in sides}
        if fitted.predictor and self.loss != "squared":
            fitted.predictor = Linked(fitted.predictor, self.loss, low, span)
        return fitted

    def _set_loss(self, problem: Problem, network: Network) -> tuple[float, float]:
        """Give the feedback its loss. Returns (low, span), for which a rating is low + span·x."""
        term, (low, high) = problem.feedback, network.scale or (0.0, 1.0)
        low, span = (low, high - low or 1.0) if self.loss == "logistic" else (min(low, 0.0), 1.0)
        if self.loss != "squared" and problem.explicit:
            values = term.values.revalued(lambda ratings: (ratings - low) / span)
            problem.terms[0] = replace(term, values=values, loss=_around_mean(self.loss, values))
        elif self.loss != "squared":
            problem.terms[0] = self._edges(term.rows, term.columns, network.positive, self.loss, 1, self.alpha)
        return low, span

    def _edges(self, rows: Side, columns: Side, edges: Sparse, loss: LossName, weight: float, alpha: float) -> Term:
        if loss == "squared":
            return Term(rows, columns, edges, Confident(alpha), weight, background=True)
        values = with_zeros(edges.revalued(np.sign) if loss == "logistic" else edges, rows.keys, self.zeros, self.seed)
        # An edge and its zeros share the confidence that the edge has under the squared loss.
        return Term(rows, columns, values, _around_mean(loss, values), weight * (1 + alpha) / (1 + self.zeros))

    def _through_roles(self, name: str, term: Term, problem: Problem) -> list[Term]:
        """The term twice: each end meets a matrix of the other's nodes that serves this role alone.

        Otherwise z_u·z_v would be symmetric although trust is not, and q_u·p_i both a rating and the fact of one.
        """
        sources, targets = self.side(f"{name} source", term.rows.keys), self.side(f"{name} target", term.columns.keys)
        # Roles are not kept for a warm start, so they go first and catch up.
        problem.sides = {sources.name: sources, targets.name: targets, **problem.sides}
        return [replace(term, columns=targets), replace(term, rows=sources)]


def _around_mean(loss: str, values: Sparse) -> Bregman:
    moments = standardised(values)
    return BREGMAN[loss].around(moments.offset, moments.unit)


@dataclass
class Linked(Scorer):
    """Turns η into a rating."""

    eta: Scorer
    loss: str
    low: float
    span: float

    def score(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        return (self.low + self.span * BREGMAN[self.loss].predict(self.eta.score(users, pairs))).astype(np.float32)
