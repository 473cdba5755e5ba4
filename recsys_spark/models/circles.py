"""One SocialMF for each category, with that category's circle as its trust (Yang, Steck and Liu 2012).

    `socialmf`'s objective in category c  +  anchor·Σ λ_row·‖z_row^c − z_row‖²

z are the factors of the plain model, which is fitted first. It lends every category its biases and its scale, so
that their scores can share a list, and it scores wherever a user or an item has no category model.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark.blocks import Blocks, Dense, Local, Sparse
from recsys_spark.blocks.rows import exchange, stack
from recsys_spark.blocks.sparse import only, with_values
from recsys_spark.kernels.pair_dots import pair_dots
from recsys_spark.models.base import Fitted, Schema
from recsys_spark.models.dot import Dot
from recsys_spark.models.factoring.alternating import Alternation
from recsys_spark.models.factoring.by_category import ByCategory, Vectors, by_node, check_categories
from recsys_spark.models.factoring.losses import Confident, Squared
from recsys_spark.models.factoring.problem import Start
from recsys_spark.models.factoring.terms import Pull, Side, Term
from recsys_spark.models.factoring.trust_circles import TrustCircles, Weighting
from recsys_spark.models.network import ITEM, USER, Network
from recsys_spark.models.socialmf import SocialMF, social_prior

_BYTES_PER_RATING, _COPIES_OF_A_VECTOR = 60, 10


class Circles(SocialMF):
    search: ClassVar = {"anchor": (0.1, 0.3, 1, 3), **SocialMF.search}

    trust: Weighting = "expertise"
    """How a truster's weight is shared within a circle."""
    ratings: Literal["own", "all"] = "own"
    """Whether a category's model learns from that category's ratings, or from all ratings of its users."""
    anchor: float = Field(1, ge=0, le=1e6)
    """How closely a category's factors follow the plain model's, as a multiple of λ."""
    min_ratings: int = Field(20, ge=1)
    """A category with fewer ratings is left to the plain model."""

    def check(self, schema: Schema) -> None:
        super().check(schema)
        check_categories(schema)

    def fit(self, network: Network, start: Start = None) -> Fitted:
        circles, problem = TrustCircles.of(network), self.problem(network, start)
        plain, term = self.solve(problem), problem.feedback
        assert isinstance(plain.ranker, Dot)
        scorer = plain.predictor if isinstance(plain.predictor, Dot) else plain.ranker
        unit = term.loss.unit if isinstance(term.loss, Squared) else None
        keys = term.rows.keys, term.columns.keys
        fit = _CategoryFit(self, circles, circles.categories.T, term.values, term.entry_weights, keys, scorer, unit)

        sizes, engine = circles.sizes(), network.engine
        groups = circles.groups(sizes * (sizes >= self.min_ratings))
        spans = [(end, span) for end in (0, 1) for span in pairwise(keys[end].cuts)]

        def train(group: int) -> list[object]:
            wanted = [c for c in range(groups[group], groups[group + 1]) if sizes[c] >= fit.settings.min_ratings]
            models = {category: model for category in wanted if (model := fit(category))}
            pieces = [[(c, *model[end].within(*span)) for c, model in models.items()] for end, span in spans]
            return [*pieces, len(wanted) - len(models)]

        received, user_blocks = exchange(engine, len(groups) - 1, train), len(keys[0].parts)
        width = 2 * self.rank + 1
        users = by_node(circles.counts, received, width)
        items = by_node(circles.categories, lambda index: received(user_blocks + index), width)
        if too_large := engine.run(lambda _: sum(received(len(spans))), 1)[0]:
            plain.notes.append(f"{too_large} categories do not fit engine.task_mb, and are left to the plain model")
        predictor = None if unit is None else ByCategory(scorer, users, items)
        return replace(plain, ranker=ByCategory(plain.ranker, users, items), predictor=predictor)


@dataclass
class _CategoryFit:
    """Trains one category inside a task."""

    settings: Circles
    circles: TrustCircles
    items_of: Sparse
    feedback: Sparse
    entry_weights: Sparse | None
    keys: tuple[Dense, Dense]
    plain: Dot
    unit: float | None
    """The spread of explicit ratings."""

    def __call__(self, category: int) -> tuple[Vectors, Vectors] | None:
        """Vectors whose product is what the category's model adds to the plain score. None if it is too large."""
        settings, rank = self.settings, self.settings.rank
        users, trust = self.circles.circle(category, settings.trust)
        own = np.sort(self.items_of.take(np.array([category])).indices)
        values = _rows_among(self.feedback, users, own if settings.ratings == "own" else None)
        items = np.unique(values.indices)
        needed = values.nnz * _BYTES_PER_RATING + (len(users) + len(items)) * 4 * rank * _COPIES_OF_A_VECTOR
        if needed > self.feedback.engine.budget.task_bytes:
            return None
        values, x, y = values[:, items], self.plain.users.take(users), self.plain.items.take(items)
        is_own, unit, mean = np.isin(items, own), self.unit or 1.0, 0.0
        if self.unit is not None:
            values = with_values(values, values.data - pair_dots(values, x[:, rank:], y[:, rank:]))
            inside = values.data[is_own[values.indices]]
            mean = float(inside.sum() / (len(inside) + 1))

        x, y = x[:, :rank], y[:, :rank]
        sides = self._side(USER, self.keys[0].take(users), x), self._side(ITEM, self.keys[1].take(items), y / unit)
        if settings.social_weight and trust.nnz:
            sides[0].priors.append(social_prior(_one_block(trust), settings.social_weight))
        term = Term(*sides, _one_block(values), Confident(settings.alpha), background=True)
        if self.unit is not None:
            term = replace(term, loss=Squared(mean, unit), background=False)
            if self.entry_weights is not None:
                term.entry_weights = _one_block(_rows_among(self.entry_weights, users, items)[:, items])
        solver = Alternation(sides, [term], rank, settings.seed, settings.steps)
        for _ in range(settings.iterations):
            for side in sides:
                solver.improve(side)
        q, p = (solver.factors(side).whole() for side in sides)

        # [q, x, 1]·[p, −y, mean] swaps the plain factors for the category's. An item's categories share it.
        shares = 1 / np.diff(self.circles.categories.take(items[is_own]).indptr)[:, None]
        of_items = np.column_stack([unit * p, -y, np.full(len(p), mean)])[is_own] * shares
        return Vectors(users, np.column_stack([q, x, np.ones(len(q), np.float32)])), Vectors(
            items[is_own], of_items.astype(np.float32)
        )

    def _side(self, name: str, keys: np.ndarray, plain: np.ndarray) -> Side:
        cuts, anchor = np.array([0, len(keys)]), self.settings.anchor
        side = self.settings.side(name, Blocks.of(Local(), cuts, keys), {name: Blocks.of(Local(), cuts, plain)})

        def pull(index: int, z: np.ndarray) -> Pull:
            strength = anchor * side.profile.block(index)[:, 1]
            return Pull(strength, strength[:, None] * plain, float(strength @ np.square(z - plain).sum(axis=1)))

        side.priors.append(lambda _: pull)
        return side


def _rows_among(matrix: Sparse, rows: np.ndarray, columns: np.ndarray | None) -> csr_array:
    """These rows, with only the entries in these columns. The other entries are held for one block at a time."""
    wanted = np.full(matrix.shape[1], columns is None)
    wanted[columns] = True
    pieces = (matrix.take(part) for part in np.split(rows, np.searchsorted(rows, matrix.cuts[1:-1])) if len(part))
    return stack([only(piece, wanted[piece.indices]) for piece in pieces])


def _one_block(matrix: csr_array) -> Sparse:
    return Sparse.from_matrix(Local(), matrix, *(np.array([0, size]) for size in matrix.shape))
