"""The user and item part of an objective, to which each model adds its own terms, and the scorers that result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator
from scipy.sparse import csr_array

from recsys_spark import limits
from recsys_spark.blocks import Dense, Sparse
from recsys_spark.errors import InputError
from recsys_spark.models.base import Fitted, Model
from recsys_spark.models.biases import Biases, fit_biases
from recsys_spark.models.dot import Dot
from recsys_spark.models.factoring.alternating import Alternation
from recsys_spark.models.factoring.losses import Bregman, Confident, Squared
from recsys_spark.models.factoring.terms import Side, Term
from recsys_spark.models.network import ITEM, USER, Network

Start = Mapping[str, Dense] | None

_CAUTION = 2.0
"""A list ranks by the predicted rating less this many standard errors of the item's mean."""


@dataclass
class Problem:
    sides: dict[str, Side]
    terms: list[Term]
    """The first joins users to items."""
    explicit: bool = False

    @property
    def feedback(self) -> Term:
        return self.terms[0]


class Factorisation(Model):
    """The settings of every model on the row solver."""

    rank: int = Field(64, ge=1, le=limits.RANK)
    """The length of each vector."""
    iterations: int = Field(10, ge=1, le=1000)
    """Passes over all rows."""
    regularisation: float = Field(6, ge=1e-9, le=1e9)
    """λ."""
    frequency_scaling: float = Field(0.5, ge=0, le=1)
    """A row's λ is multiplied by (1 + the weight of its entries) to this power. 0 gives all rows the same λ."""
    alpha: float = Field(25, ge=0, le=1e6)
    """For implicit feedback, the confidence in a pair is 1 + alpha·|strength|."""
    steps: int = Field(2, ge=1, le=limits.RANK)
    """Steps of conjugate gradient for each row in each pass."""

    def side(self, name: str, keys: Dense, start: Start = None) -> Side:
        regularisation, power = self.regularisation, self.frequency_scaling
        return Side(name, keys, lambda weight: regularisation * (1 + weight) ** power, (start or {}).get(name))

    def implicit_problem(self, network: Network, start: Start) -> Problem:
        users, items = (self.side(name, network.nodes[name].keys, start) for name in (USER, ITEM))
        term = Term(users, items, network.preferences, Confident(self.alpha), background=True)
        return Problem({USER: users, ITEM: items}, [term])

    def solve(self, problem: Problem) -> Fitted:
        solver = Alternation(list(problem.sides.values()), problem.terms, self.rank, self.seed, self.steps)
        losses = solver.run(self.iterations)
        factors = {name: solver.factors(side) for name, side in problem.sides.items()}
        return Fitted(Dot(factors[USER], factors[ITEM]), factors=factors, losses=losses)


class RatingFactorisation(Factorisation):
    """A factorisation of the ratings themselves, or else of implicit feedback as `als` does it."""

    implicit_defaults: ClassVar[Mapping[str, Any]] = {
        name: Factorisation.model_fields[name].default
        for name in ("rank", "iterations", "regularisation", "frequency_scaling", "alpha")
    }
    """The fields' own defaults suit ratings. `feedback = "implicit"` brings these."""

    feedback: Literal["explicit", "implicit"] | None = None
    """By default, explicit where there are ratings. Only an explicit model predicts them."""
    rank: int = Field(30, ge=1, le=limits.RANK)
    """The length of each vector."""
    regularisation: float = Field(4, ge=1e-9, le=1e9)
    """λ."""
    frequency_scaling: float = Field(0.3, ge=0, le=1)
    """A row's λ is multiplied by (1 + the weight of its entries) to this power. 0 gives all rows the same λ."""
    alpha: float = Field(4, ge=0, le=1e6)
    """For implicit feedback, the confidence in a pair is 1 + alpha·|strength|."""
    biases: bool = True
    """For explicit feedback, whether to fit a mean, and a bias for each user and item."""
    bias_regularisation: float | None = Field(None, ge=1e-9, le=1e9)
    """The number of ratings at which a bias is shrunk by half. By default, estimated for users and for items."""

    @model_validator(mode="before")
    @classmethod
    def _suit_the_feedback(cls, values: Any) -> Any:
        is_implicit = isinstance(values, Mapping) and values.get("feedback") == "implicit"
        return {**cls.implicit_defaults, **values} if is_implicit else values

    @property
    def aims_at_ratings(self) -> bool:
        return self.feedback != "implicit"

    def problem(self, network: Network, start: Start) -> Problem:
        problem = self.implicit_problem(network, start)
        if (ratings := ratings_for(self.feedback, network)) is not None:
            users, items = problem.sides.values()
            loss, weights = standardised(ratings, self.biases), recency(network, self.half_life_days)
            if self.bias_regularisation is not None:
                users.bias_ridge = items.bias_ridge = self.bias_regularisation
            elif self.biases:
                baseline = fit_biases(ratings)
                loss = replace(loss, offset=baseline.mean)
                users.bias_ridge, items.bias_ridge = _shrinkages(baseline, ratings)
            problem.explicit = True
            problem.terms = [Term(users, items, ratings, loss, entry_weights=weights, biased=self.biases)]
        return problem

    def solve(self, problem: Problem) -> Fitted:
        fitted, term = super().solve(problem), problem.feedback
        if problem.explicit and isinstance(term.loss, Squared | Bregman):
            predictor = _predictor(term, term.loss, self.rank)
            fitted.predictor, fitted.ranker = predictor, cautious(predictor, term.values, term.loss.unit, self.rank)
        return fitted


def ratings_for(feedback: str | None, network: Network) -> Sparse | None:
    """The ratings to fit, or None for implicit feedback."""
    if feedback == "explicit" and network.ratings is None:
        raise InputError('feedback = "explicit" needs a rating column in [ratings]; add one, or use "implicit"')
    return None if feedback == "implicit" else network.ratings


def standardised(ratings: Sparse, centred: bool = True) -> Squared:
    """The squared error in units of the ratings' spread, so that one λ suits stars and percentages alike."""

    def moments(block: csr_array) -> np.ndarray:
        values = block.data.astype(np.float64)
        return np.array([len(values), values.sum(), values @ values])

    count, total, squares = ratings.sum(moments)
    mean = float(total / max(count, 1)) if centred else 0.0
    return Squared(mean, float(np.sqrt(max(squares / max(count, 1) - mean**2, 0))) or 1.0)


def recency(network: Network, half_life_days: float | None) -> Sparse | None:
    """The weight of each rating, or None where all count alike."""
    if half_life_days is None or network.ages is None:
        return None
    return network.ages.revalued(lambda days: 0.5 ** (days / half_life_days))


def _shrinkages(baseline: Biases, ratings: Sparse) -> tuple[float, float]:
    """The λ that the baseline settled on for each side. At its minimum, λ·‖b‖² = Σ error·b over the ratings."""

    def products(block: csr_array, rows: range, users: np.ndarray) -> tuple[float, float]:
        predictions = baseline.score(np.arange(rows.start, rows.stop), block).astype(np.float64)
        errors, of_users = block.data - predictions, users.repeat(np.diff(block.indptr))
        return errors @ of_users, errors @ (predictions - baseline.mean - of_users)

    totals = ratings.sum(products, ratings.numbers(), baseline.users)
    squares = (float(biases.sum(lambda block: block @ block)) for biases in (baseline.users, baseline.items))
    users, items = (max(total / max(square, 1e-6), 1.0) for total, square in zip(totals, squares, strict=True))
    return float(users), float(items)


def _predictor(term: Term, loss: Squared | Bregman, rank: int) -> Dot:
    """[q, b_u, 1]·[unit·p, unit, offset + unit·b_i]"""
    biased = term.biased

    def with_ones(block: np.ndarray, column: int) -> np.ndarray:
        vectors = block[:, : rank + 2].copy() if biased else np.pad(block[:, :rank], [(0, 0), (0, 2)])
        vectors[:, column] = 1
        return vectors

    def on_scale(block: np.ndarray) -> np.ndarray:
        items = with_ones(block, -2) * np.float32(loss.unit)
        items[:, -1] += loss.offset
        return items

    return Dot(term.rows.vectors.map(lambda block: with_ones(block, -1)), term.columns.vectors.map(on_scale))


def cautious(predictor: Dot, ratings: Sparse, spread: float, rank: int) -> Dot:
    """A ranker from a predictor whose last column is 1 for users. It leaves out nodes that it knows nothing of."""

    def known(vectors: np.ndarray, block: csr_array) -> np.ndarray:
        return vectors * ((np.diff(block.indptr) > 0) | vectors[:, :rank].any(axis=1))[:, None]

    def discounted(vectors: np.ndarray, block: csr_array) -> np.ndarray:
        lowered = vectors.copy()
        lowered[:, -1] -= _CAUTION * spread / np.sqrt(1 + np.diff(block.indptr))
        return known(lowered, block)

    return Dot(predictor.users.map(known, ratings), predictor.items.map(discounted, ratings.T))
