"""One view of the data, as models see it: typed nodes joined by sparse matrices."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from recsys_spark.blocks import Engine, Sparse
from recsys_spark.blocks.nodes import Nodes
from recsys_spark.blocks.sparse import only, with_values
from recsys_spark.errors import InputError

USER, ITEM, CATEGORY = "user", "item", "category"
RATINGS, TRUST = "ratings", "trust"

LIKED, LUKEWARM, DISLIKED = 1.0, 0.3, -0.3
"""Preference strengths. Event weights raise `LIKED` by their logarithm."""


@dataclass
class Relation:
    source: str
    target: str
    matrix: Sparse
    """Sources × targets, with positive weights."""


@dataclass
class Network:
    """Both views of a run share their nodes, so a node may have no entry at all in this one.

    Such a node must not influence a fit: it exists only because of data after the cut-off.
    """

    nodes: dict[str, Nodes]
    edges: dict[str, Relation] = field(default_factory=dict)
    """`trust` and the declared relations, by name."""
    feedback: Sparse | None = None
    """Users × items: a preference strength for each pair with a rating or event. Negative for a dislike."""
    ratings: Sparse | None = None
    """The ratings themselves, on the entries of `feedback`. None for events."""
    scale: tuple[float, float] | None = None
    """The lowest and highest rating."""
    ages: Sparse | None = None
    """On the entries of `feedback`: days from the latest event of the pair to the end of this view."""

    @property
    def engine(self) -> Engine:
        return next(iter(self.nodes.values())).ids.engine

    @property
    def preferences(self) -> Sparse:
        """`feedback`, for a method that cannot do without it."""
        if self.feedback is None:
            raise InputError("this needs a [ratings] input")
        return self.feedback

    @cached_property
    def positive(self) -> Sparse:
        """`preferences` without the dislikes, which must not attract their neighbours."""
        preferences = self.preferences
        if not preferences.sum(lambda block: int((block.data <= 0).sum())):
            return preferences
        return preferences.transform(lambda block: only(block, block.data > 0))

    @cached_property
    def liked(self) -> Sparse:
        """1 where a user liked an item."""
        return self.preferences.transform(lambda block: only(with_values(block, block.data > 0), block.data >= LIKED))

    @cached_property
    def relations(self) -> dict[str, Relation]:
        """Every step that a meta path may take. In `ratings`, each pair that is not a dislike counts once."""
        if self.feedback is None:
            return self.edges
        return {RATINGS: Relation(USER, ITEM, self.positive.revalued(np.ones_like)), **self.edges}

    @property
    def trust(self) -> Sparse | None:
        """Trusters × trustees, without self-trust."""
        return self.edges[TRUST].matrix if TRUST in self.edges else None

    def between(self, source: str, target: str) -> Sparse | None:
        """The first declared relation that joins the two types, as sources × targets."""
        for relation in self.edges.values():
            if (relation.source, relation.target) == (source, target):
                return relation.matrix
            if (relation.target, relation.source) == (source, target):
                return relation.matrix.T
        return None

    def decayed(self, half_life_days: float | None) -> "Network":
        """This network, with each preference halved for every `half_life_days` of its age."""
        if half_life_days is None or self.ages is None:
            return self
        # The floor keeps an old event from vanishing, which would make its user look new.
        faded = self.preferences.transform(
            lambda block, ages: with_values(block, block.data * np.maximum(0.5 ** (ages.data / half_life_days), 0.01)),
            self.ages,
        )
        recent = replace(self, feedback=faded)
        recent.liked = self.liked
        return recent
