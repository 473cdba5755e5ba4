"""SemRec (Shi et al. 2015): each path between users predicts from its neighbours, and learned weights mix the paths."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from recsys_spark import limits
from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import inverse, normalised
from recsys_spark.blocks.sparse import row_of_entries
from recsys_spark.config.similar import Measure
from recsys_spark.errors import InputError
from recsys_spark.models.base import Fitted, Model, Schema, Scorer
from recsys_spark.models.biases import Biases, fit_biases
from recsys_spark.models.knn import mean_value, votes
from recsys_spark.models.network import ITEM, RATINGS, USER, Network
from recsys_spark.models.paths.language import Path, parse_path, reverse, spell, steps_from
from recsys_spark.models.paths.mixing import mixed, personal_weights, unified_weights
from recsys_spark.models.paths.planner import Planner
from recsys_spark.models.paths.probes import MOST_PROBES, drawn, without_drawn
from recsys_spark.models.paths.similarity import nearest
from recsys_spark.models.product import Product

_HIDDEN = 0.2
"""The share of the ratings on which the weights are learned."""
_DAMPINGS = 2.0 ** np.arange(11)


@dataclass
class Neighbourhoods:
    """What each path's neighbours say about a pair."""

    biases: Biases
    values: Sparse
    """Residuals from the biases or, if `raw`, ratings."""
    raw: bool
    similar: list[Sparse]
    typical: list[float]
    """Each path's mean similarity."""

    def votes(self, users: np.ndarray, pairs: csr_array) -> tuple[np.ndarray, np.ndarray]:
        """(Σ s·(value − what the biases expect), Σ s) as pairs × paths, with s in units of a typical neighbour."""
        by_path = [votes(*self.values.touched(similar.take(users)), pairs) for similar in self.similar]
        sums, weights = (
            np.stack(side, axis=1) * inverse(np.array(self.typical)) for side in zip(*by_path, strict=True)
        )
        return sums - weights * self.biases.score(users, pairs)[:, None] if self.raw else sums, weights

    def probe(self, ratings: csr_array, rows: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The errors of the biases on a block of other ratings, and the votes on them."""
        users = np.arange(rows.start, rows.stop)
        return ratings.data - self.biases.score(users, ratings), *self.votes(users, ratings)


@dataclass
class MixedPaths(Scorer):
    neighbourhoods: Neighbourhoods
    dampings: np.ndarray
    weights: Dense
    """Users × paths."""

    def score(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        sums, support = self.neighbourhoods.votes(users, pairs)
        weights = self.weights.take(users)[row_of_entries(pairs)]
        correction = mixed(sums * inverse(support + self.dampings), support > 0, weights)
        return self.neighbourhoods.biases.score(users, pairs) + correction


class SemRec(Model):
    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {"k": (50, 100, 200, 400), "anchor": (1, 10, 100)}

    paths: list[str] | None = Field(None, min_length=1)
    """From user to user. By default: equal ratings of an item or of its attributes, trust, and shared attributes."""
    weights: Literal["unified", "personal", "regularised"] = "regularised"
    """One set of path weights, one for each user, or one for each user that is drawn towards similar users'."""
    reading: Literal["pooled", "by_level"] = "pooled"
    """Whether a path's rating levels are added before PathSim normalises them, or after."""
    k: int = Field(200, ge=1, le=limits.K)
    """Neighbours kept for each user and path."""
    residuals: bool = True
    """Whether to average the neighbours' residuals from the biases. The paper averages their ratings."""
    damping: NonNegativeFloat | None = None
    """A path's prediction is drawn towards the biases as if by this many more neighbours. By default it is learned."""
    anchor: PositiveFloat = 10
    """λ₀, which draws personal weights towards the unified ones."""
    smoothing: NonNegativeFloat = 10
    """λ₁, which draws regularised weights towards similar users'."""
    prune: PositiveInt = 5000
    """Follow at most this many links from any node."""

    @property
    def aims_at_ratings(self) -> bool:
        return True

    def check(self, schema: Schema) -> None:
        self._paths(schema)

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        if network.ratings is None:
            raise InputError("semrec predicts ratings, but [ratings] has no rating column; heterec works on events")
        planner = Planner(network, self.prune)
        paths = self._paths(planner.schema)
        full = self._neighbourhoods(planner, paths, {})
        unrated = {path: s for path, s in zip(paths, full.similar, strict=True) if not _uses_ratings(path)}
        blind = self._neighbourhoods(Planner(without_drawn(network, _HIDDEN, self.seed), self.prune), paths, unrated)

        sample = drawn(
            network, network.ratings, 0, min(_HIDDEN, MOST_PROBES / max(network.ratings.entries, 1)), self.seed
        )
        probed = zip(*sample.collect(blind.probe, sample.numbers()), strict=True)
        errors, sums, support = (np.concatenate(part, dtype=np.float64) for part in probed)
        dampings = _best_dampings(errors, sums, support) if self.damping is None else np.full(len(paths), self.damping)
        unified, losses = unified_weights(sums * inverse(support + dampings), (support > 0).astype(float), errors)

        def add_up(*blocks: csr_array) -> csr_array:
            return reduce(add, (block * weight for block, weight in zip(blocks, unified, strict=True)))

        similar = normalised(full.similar[0].transform(add_up, *full.similar[1:]))
        if self.weights == "unified":
            weights = similar.numbers().map(lambda rows: np.tile(unified, (len(rows), 1)))
        else:
            hidden = drawn(network, network.ratings, 0, _HIDDEN, self.seed)
            moments = hidden.map(partial(_moments, blind, dampings, unified), hidden.numbers())
            smoothing = self.smoothing if self.weights == "regularised" else 0
            weights = personal_weights(moments, unified, self.anchor, similar, smoothing)
        return Fitted(
            Product(similar, network.positive),
            MixedPaths(full, dampings, weights),
            losses=losses,
            path_weights={spell(path, planner.schema): float(w) for path, w in zip(paths, unified, strict=True)},
            notes=planner.notes,
        )

    def _neighbourhoods(self, planner: Planner, paths: list[Path], known: Mapping[Path, Sparse]) -> Neighbourhoods:
        def along(path: Path) -> Sparse:
            by_level = self.reading == "by_level" and path == reverse(path) and any(step.matched for step in path)
            measure: Measure | None = "pathsim_by_level" if by_level else None
            return nearest(planner, path, measure, self.k)

        ratings = planner.factors.ratings
        biases, similar = fit_biases(ratings), [known[path] if path in known else along(path) for path in paths]
        values = biases.residuals(ratings) if self.residuals else ratings
        return Neighbourhoods(biases, values, not self.residuals, similar, list(map(mean_value, similar)))

    def _paths(self, schema: Schema) -> list[Path]:
        if self.paths is not None:
            return list(dict.fromkeys(parse_path(text, schema, USER, USER) for text in self.paths))
        steps = steps_from(schema, USER)
        rate = tuple(replace(step, matched=True) for step in steps if step.relation == RATINGS)
        social = [(step,) for step in steps if step.relation != RATINGS and step.name == step.relation]
        attributes = [step for step in steps_from(schema, ITEM) if step.target not in (USER, ITEM)]
        halves = [rate, *((*rate, step) for step in attributes), *social]
        return [half + reverse(half) for half in halves] + [path for path in social if path[0].target == USER]


def _uses_ratings(path: Path) -> bool:
    return any(step.relation == RATINGS for step in path)


def _best_dampings(errors: np.ndarray, sums: np.ndarray, support: np.ndarray) -> np.ndarray:
    """For each path, the damping under which it alone does best."""
    losses = [((errors[:, None] - sums / (support + damping)) ** 2).sum(axis=0) for damping in _DAMPINGS]
    return _DAMPINGS[np.argmin(losses, axis=0)]


def _moments(blind: Neighbourhoods, dampings: np.ndarray, w: np.ndarray, hidden: csr_array, rows: range) -> np.ndarray:
    """Each user's [FᵀF | Fᵀe]. F holds the paths' corrections, rescaled for missing paths by the unified weights."""
    errors, sums, support = blind.probe(hidden, rows)
    F = sums * inverse(support + dampings) * inverse((support > 0) @ w)[:, None]
    moments = np.zeros((hidden.shape[0], len(w), len(w) + 1), np.float32)
    np.add.at(moments, row_of_entries(hidden), F[:, :, None] * np.column_stack([F, errors])[:, None, :])
    return moments
