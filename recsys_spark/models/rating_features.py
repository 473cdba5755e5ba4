"""What some known ratings say about other pairs of a user and an item, as columns for boosted trees."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import normalised
from recsys_spark.blocks.sparse import row_of_entries, with_values
from recsys_spark.models.base import Scorer
from recsys_spark.models.biases import Biases, fit_biases
from recsys_spark.models.cmf import CMF
from recsys_spark.models.dot import Dot, unit_rows
from recsys_spark.models.network import ITEM, USER, Network
from recsys_spark.models.product import Product
from recsys_spark.models.subspace import truncated_svd

_LEVELS = 5
_PRIOR = 2
"""Added to the count under every mean, so that one rating does not speak for many."""
_TASTE_RANK, _SHOWN_AXES = 32, 4
_FACTORS = CMF(rank=22, iterations=6)


@dataclass
class Context:
    """The part of a network that does not depend on the values of its ratings."""

    network: Network
    seed: int
    axes: Dense
    """Item vectors from an SVD of who rated what. Every fold measures taste along them."""
    friends: list[Sparse]
    """Users × users."""
    user_attributes: list[Sparse]
    item_attributes: list[Sparse]

    @classmethod
    def of(cls, network: Network, ratings: Sparse, seed: int) -> "Context":
        rated = ratings.transform(lambda block: with_values(block, _lengths(block)[row_of_entries(block)] ** -0.5))
        _, axes, _ = truncated_svd(rated.times, rated.T.times, network.nodes[ITEM].keys, _TASTE_RANK, 2, seed)

        def joining(source: str, same_type: bool) -> list[Sparse]:
            found = []
            for _, relation in sorted(network.edges.items()):
                if (relation.source == relation.target) == same_type:
                    found += [relation.matrix] if relation.source == source else []
                    found += [relation.matrix.T] if relation.target == source else []
            return found

        attributes = ([normalised(matrix) for matrix in joining(side, False)] for side in (USER, ITEM))
        return cls(network, seed, axes, joining(USER, True), *attributes)


@dataclass
class Evidence:
    factors: Scorer
    biases: Biases
    users: Dense
    items: Dense
    """Features of each node alone."""
    echoes: list[Dot]
    """Means weighted by similarity: the residuals of the item's raters, their likeness, and the user's residuals."""
    residuals: Sparse
    rated: Sparse
    friends: list[Sparse]
    item_attributes: list[Sparse]

    @classmethod
    def of(cls, ratings: Sparse, context: Context) -> "Evidence":
        biases = fit_biases(ratings)
        residuals = biases.residuals(ratings)
        flipped = Biases(biases.mean, biases.items, biases.users).residuals(ratings.T)
        rated, scale = ratings.revalued(np.ones_like), context.network.scale or (0, 1)
        raters = ratings.T.revalued(np.ones_like)
        # Dot products of these unit vectors stand in for cosines between all pairs.
        user_tastes = rated.times(context.axes).map(unit_rows)
        item_tastes = raters.times(user_tastes).map(unit_rows)
        factors = _FACTORS.model_copy(update={"seed": context.seed}).fit(
            Network(context.network.nodes, feedback=rated, ratings=ratings, scale=scale)
        )
        assert factors.predictor is not None
        users = _profiles(ratings, residuals, biases.users, user_tastes, scale)
        items = _profiles(ratings.T, flipped, biases.items, item_tastes, scale)

        user_columns = [_mean_over(ratings, items), *(_mean_over(t, users) for t in context.friends)]
        item_columns = [_mean_over(ratings.T, users)]
        for columns, own, attributes in (
            (user_columns, users, context.user_attributes),
            (item_columns, items, context.item_attributes),
        ):
            columns += [matrix.times(_mean_over(matrix.T, own)) for matrix in attributes]
        echoes = [
            Dot(user_tastes, _echo(flipped, user_tastes)),
            Dot(user_tastes, _echo(raters, user_tastes)),
            Dot(_echo(residuals, item_tastes), item_tastes),
        ]
        return cls(
            factors.predictor,
            biases,
            users.map(_side_by_side, *user_columns),
            items.map(_side_by_side, *item_columns),
            echoes,
            residuals,
            rated,
            context.friends,
            context.item_attributes,
        )

    def columns(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        """Called in a task: float32, features × entries of `pairs`. The first is the prediction to improve on."""
        rows, own = row_of_entries(pairs), (self.residuals.take(users), self.rated.take(users))
        factored, biased = self.factors.score(users, pairs), self.biases.score(users, pairs)
        columns = [factored, biased, factored - biased, *(echo.score(users, pairs) for echo in self.echoes)]
        for friends in self.friends:
            total, count = (Product(friends, values).score(users, pairs) for values in (self.residuals, self.rated))
            columns += [total / (count + _PRIOR), count]
        for attributes in self.item_attributes:
            theirs = attributes.take(pairs.indices)
            total, count = (_row_dots(attributes.touched(values), rows, theirs) for values in own)
            columns += [total / (count + _PRIOR), count, count / _lengths(own[1]).clip(1)[rows]]
        nodes = self.users.take(users)[rows].T, self.items.take(pairs.indices).T
        return np.vstack([*columns, *nodes], dtype=np.float32)


def _lengths(block: csr_array) -> np.ndarray:
    return np.diff(block.indptr).astype(np.float32)


def _side_by_side(*columns: np.ndarray) -> np.ndarray:
    return np.column_stack(columns).astype(np.float32)


def _profiles(ratings: Sparse, residuals: Sparse, biases: Dense, tastes: Dense, scale: tuple[float, float]) -> Dense:
    """For each row: ln(1 + count), bias, spread of residuals, the share of each rating level, and taste."""

    def profile(block: csr_array, left: csr_array, bias: np.ndarray, taste: np.ndarray) -> np.ndarray:
        rows, counts = row_of_entries(block), _lengths(block)
        levels = np.rint((block.data - scale[0]) / (scale[1] - scale[0] or 1) * (_LEVELS - 1)).astype(np.int64)
        tally = np.bincount(rows * _LEVELS + levels.clip(0, _LEVELS - 1), minlength=len(counts) * _LEVELS)
        squares = np.bincount(row_of_entries(left), left.data**2, len(counts))
        shares = tally.reshape(-1, _LEVELS) / counts.clip(1)[:, None]
        return _side_by_side(np.log1p(counts), bias, squares / counts.clip(1), shares, taste[:, :_SHOWN_AXES])

    return ratings.map(profile, residuals, biases, tastes)


def _mean_over(links: Sparse, profiles: Dense) -> Dense:
    """For each row: how many nodes it links to, and their mean count, bias and spread."""
    heads = profiles.map(lambda block: _side_by_side(block[:, 0] > 0, block[:, :3]))

    def mean(block: csr_array) -> np.ndarray:
        pattern, rows = heads.touched(block)
        sums = with_values(pattern, np.ones(block.nnz)) @ rows
        return _side_by_side(sums[:, 0], sums[:, 1:] / sums[:, :1].clip(1))

    return links.map(mean)


def _echo(residuals: Sparse, tastes: Dense) -> Dense:
    def mean(block: csr_array) -> np.ndarray:
        pattern, rows = tastes.touched(block)
        return pattern @ rows / (_lengths(block)[:, None] + _PRIOR)

    return residuals.map(mean)


def _row_dots(factors: tuple[csr_array, csr_array], rows: np.ndarray, others: csr_array) -> np.ndarray:
    """product[rows[n]]·others[n] for each n, where `product` is that of the two factors."""
    if not others.nnz:
        return np.zeros(len(rows))
    product, owner = factors[0] @ factors[1], row_of_entries(others)
    product.sum_duplicates()  # Sorted rows are searched, not scanned.
    return np.bincount(owner, product[rows[owner], others.indices] * others.data, len(rows))
