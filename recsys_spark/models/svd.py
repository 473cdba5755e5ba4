"""Truncated SVD of the users × items matrix, with its gaps filled in one of three ways and never stored."""

from collections.abc import Mapping
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from recsys_spark import limits
from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import inverse
from recsys_spark.errors import InputError
from recsys_spark.models.base import Fitted, Model, Schema
from recsys_spark.models.biases import fit_biases
from recsys_spark.models.dot import Dot
from recsys_spark.models.network import ITEM, USER, Network
from recsys_spark.models.paths.diffusion import Diffusion
from recsys_spark.models.paths.language import Path, is_round_trip, parse_path, schema_of
from recsys_spark.models.paths.planner import Planner
from recsys_spark.models.subspace import Times, truncated_svd


class SVD(Model):
    search: ClassVar = {"rank": (2, 4, 8, 16, 32, 64, 128)}

    rank: int = Field(16, ge=1, le=limits.RANK)
    """Singular vectors kept. Nothing else regularises this model."""
    fill: Literal["zero", "mean", "diffusion"] = "zero"
    """What stands in a gap: nothing, the mean rating for that user and item, or feedback spread along `path`."""
    path: str | None = None
    """For diffusion: a round trip from items to items, such as item-category-item."""
    diffusion: PositiveFloat = 1.0
    """For diffusion: the weight that each entry spreads over similar items, as a multiple of its own."""
    iterations: PositiveInt = 4
    """Subspace iterations."""

    @model_validator(mode="after")
    def _path_goes_with_diffusion(self) -> Self:
        if (self.fill == "diffusion") != (self.path is not None):
            raise ValueError('fill = "diffusion" and path go together; set both or neither')
        return self

    def check(self, schema: Schema) -> None:
        if self.path is not None:
            _round_trip(self.path, schema)

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        if self.fill == "mean":
            return self._fit_ratings(network)
        R, notes = network.positive, []
        if self.path is None:
            users, items = self._factor(network, R.times, R.T.times)
        else:
            planner = Planner(network)
            similarity = Diffusion.along(planner, _round_trip(self.path, schema_of(network)))
            users, items = self._factor(network, *self._diffused(R, similarity))
            notes = planner.notes
        return Fitted(Dot(users, items), factors={USER: users, ITEM: items}, notes=notes)

    def _fit_ratings(self, network: Network) -> Fitted:
        """With the biases in the gaps, the matrix is the biases plus sparse residuals. Only those need an SVD."""
        if network.ratings is None:
            raise InputError('svd: fill = "mean" needs a rating column; for events, use fill = "zero"')
        biases = fit_biases(network.ratings)
        residuals, mean = biases.residuals(network.ratings), biases.mean
        users, items = self._factor(network, residuals.times, residuals.T.times)
        predictor = Dot(
            users.map(lambda x, b: np.column_stack([x, b + np.float32(mean), np.ones_like(b)]), biases.users),
            items.map(lambda y, b: np.column_stack([y, np.ones_like(b), b]), biases.items),
        )
        ranker = Dot(_where_rated(predictor.users, residuals), _where_rated(predictor.items, residuals.T))
        return Fitted(ranker, predictor, {USER: users, ITEM: items})

    def _diffused(self, R: Sparse, S: Diffusion) -> tuple[Times, Times]:
        """Products with R·(I + diffusion·D⁻¹·S) and its transpose, where D holds the row sums of PathSim S."""
        sums = S.times(R.T.map(lambda block: np.ones((block.shape[0], 1), np.float32)))
        shares = sums.map(lambda block: self.diffusion * inverse(block))

        def times(V: Dense) -> Dense:
            return R.times(V.map(lambda own, near, share: own + share * near, S.times(V), shares))

        def transposed_times(U: Dense) -> Dense:
            V = R.T.times(U)
            return V.map(np.add, S.times(V.map(np.multiply, shares)))

        return times, transposed_times

    def _factor(self, network: Network, times: Times, transposed_times: Times) -> tuple[Dense, Dense]:
        keys = network.nodes[ITEM].keys
        return truncated_svd(times, transposed_times, keys, self.rank, self.iterations, self.seed)[:2]


def _round_trip(text: str, schema: Schema) -> Path:
    path = parse_path(text, schema, ITEM, ITEM)
    if not is_round_trip(path):
        raise InputError(f"svd: path '{text}' must come back the way it went, as item-category-item does")
    return path


def _where_rated(vectors: Dense, ratings: Sparse) -> Dense:
    return vectors.map(lambda block, rated: block * (np.diff(rated.indptr) > 0)[:, None], ratings)
