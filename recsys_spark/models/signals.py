"""What the network says about a pair with no training: the fallbacks for cold users, and the blend's features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import identity, normalised, shares, thinned
from recsys_spark.blocks.sparse import RowSource, best_of_rows, row_of_entries, values_at, with_values
from recsys_spark.kernels.sparse_top import sparse_top
from recsys_spark.models.base import Ranker
from recsys_spark.models.network import ITEM, USER, Network
from recsys_spark.models.popular import popularity_in
from recsys_spark.models.product import Product

_LEADERS = 200
"""The items proposed for each attribute, so that a huge category costs no more than a small one."""
_FANS, _PEERS = 2000, 100
"""Users who share trustees or items are looked for among this many fans of each, and this many are kept."""
_MOST_VISITS = 5_000_000
"""Past this, co-visitors cost more than all the models together."""
_LATEST_DAYS = 30


@dataclass
class Affinity(Ranker):
    """Items whose attributes (category, actor, city) are in the user's profile, rated or not."""

    node_type: str
    profiles: RowSource
    """Users × attributes. Each row sums to 1."""
    attributes: Sparse
    """Items × attributes."""
    leaders: Sparse
    """Attributes × their most popular items."""

    def top(self, users: np.ndarray, k: int, seen: csr_array, allowed: np.ndarray | None) -> csr_array:
        return Product(self.profiles, self.leaders).top(users, k, seen, allowed)

    def score(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        """The share of the user's profile that the item's attributes cover."""
        return self.shared(users, pairs).sum(axis=1).astype(np.float32)

    def shared(self, users: np.ndarray, pairs: csr_array) -> csr_array:
        """A row for each entry of `pairs`: the user's interest in each attribute of the item."""
        pattern, attributes = self.attributes.touched(pairs)
        own = attributes[pattern.indices]
        askers = row_of_entries(pairs)[row_of_entries(own)]
        return with_values(own, values_at(self.profiles.take(users), askers, own.indices))


@dataclass
class Signal:
    relation: str | None
    """The one that gets the credit. None for the ratings."""
    ranker: Ranker
    proposes: bool = True
    """Whether its best items join the blend's candidates."""


@dataclass
class _TwoSteps:
    """The k largest entries in each row of left·right, as shares. Only the rows that are asked for get made."""

    left: Sparse
    right: Sparse
    k: int

    def take(self, rows: np.ndarray) -> csr_array:
        return shares(sparse_top(*self.right.touched(self.left.take(rows)), self.k).sorted_indices())

    def stored(self) -> Sparse:
        blocks = self.left.numbers().map(lambda rows: self.take(np.arange(rows.start, rows.stop)))
        return Sparse.from_blocks(blocks, self.right.column_cuts)


@dataclass
class _Latest:
    """Each user's history, halved for every `_LATEST_DAYS` before their own last event."""

    feedback: Sparse
    ages: Sparse

    def take(self, rows: np.ndarray) -> csr_array:
        feedback, ages = self.feedback.take(rows), self.ages.take(rows).data
        owners, last = row_of_entries(feedback), np.full(len(rows), np.inf, np.float32)
        np.minimum.at(last, owners, ages)
        return with_values(feedback, feedback.data.clip(0) * 0.5 ** ((ages - last[owners]) / _LATEST_DAYS))


def _steps(network: Network, source: str) -> dict[str, tuple[str, Sparse]]:
    """The declared relations that leave `source`: the type that each reaches, and its matrix."""
    return {
        name: (edge.target, edge.matrix) if edge.source == source else (edge.source, edge.matrix.T)
        for name, edge in network.edges.items()
        if source in (edge.source, edge.target)
    }


def _by_popularity(members: Sparse, popularity: Dense) -> Sparse:
    """Each item's share of the attention that an attribute's items get."""
    return members.transform(
        lambda block: shares(with_values(block, block.data * (1 + popularity.whole()[block.indices])))
    )


def _leaders(members: Sparse, popularity: Dense) -> Sparse:
    return _by_popularity(members, popularity).transform(lambda block: best_of_rows(block, _LEADERS).sorted_indices())


def direct_signals(network: Network) -> dict[str, Signal]:
    """One step through each relation, named after it. In this order they fill the lists that a model leaves short."""
    signals: dict[str, Signal] = {}
    if not network.edges:
        return signals
    popularity = popularity_in(network)

    def by_popularity(block: csr_array) -> csr_array:
        # Most items are liked by just one friend. A small bonus breaks those ties.
        known = popularity.whole()[block.indices]
        return with_values(block, 1 + 0.1 * known / (known + 20))

    from_user, from_item = _steps(network, USER), _steps(network, ITEM)
    for name, (reached, matrix) in from_user.items():
        described = next((items for other, items in from_item.values() if other == reached), None)
        if reached == USER:
            ranker: Ranker = Product(matrix, network.liked.transform(by_popularity))
        elif reached == ITEM:
            ranker = Product(matrix, identity(network.positive.T))
        elif described is not None:
            ranker = Affinity(reached, normalised(matrix), described, _leaders(described.T, popularity))
        else:
            ranker = Product(normalised(matrix), _TwoSteps(matrix.T, network.liked, 5 * _LEADERS).stored())
        signals[name] = Signal(name, ranker)
    for name, (reached, matrix) in from_item.items():
        if reached == ITEM:
            signals[name] = Signal(name, Product(network.positive, matrix, through_items=True))
        elif reached != USER:
            profiles = _TwoSteps(network.positive, matrix, _LEADERS).stored()
            signals[name] = Signal(name, Affinity(reached, profiles, matrix, _leaders(matrix.T, popularity)))
    return signals


def further_signals(network: Network, direct: dict[str, Signal], ratings: int) -> dict[str, Signal]:
    """Longer paths, which only the blend weighs.

    Some follow every visit, dislikes included: a bad meal still shows where someone eats. How far that counts
    is learned from what held-out users went on to like. `ratings` is the size of the whole input, so that both
    views get the same signals.
    """
    signals, user_keys = {}, network.nodes[USER].keys
    visits = network.preferences.revalued(np.ones_like)

    def peers(steps: Sparse, back: Sparse, k: int) -> _TwoSteps:
        return _TwoSteps(normalised(steps), thinned(normalised(back), _FANS, user_keys)[0], k)

    if ratings <= _MOST_VISITS:
        signals["co-visitors"] = Signal(None, Product(peers(visits, visits.T, 3 * _PEERS), visits))
    affinities = {name: signal.ranker for name, signal in direct.items() if isinstance(signal.ranker, Affinity)}
    for name, own in affinities.items():
        standings = _by_popularity(own.attributes.T, popularity_in(network)).T
        visited = replace(own, profiles=_TwoSteps(visits, own.attributes, _LEADERS), attributes=standings)
        signals[f"{name}: standing"] = Signal(name, visited, proposes=False)
    for name, (reached, friends) in _steps(network, USER).items():
        if reached != USER:
            continue
        walk = normalised(friends)
        history = network.positive.transform(lambda block: with_values(block, np.sqrt(shares(block).data * block.data)))
        signals[f"{name}: taste"] = Signal(name, Product(walk, history))
        signals[f"{name}: followers"] = Signal(name, Product(normalised(friends.T), history))
        signals[f"{name}: peers"] = Signal(name, Product(peers(friends, friends.T, _PEERS), history))
        for relation, own in affinities.items():
            if isinstance(own.profiles, Sparse):
                borrowed = replace(own, profiles=_TwoSteps(walk, own.profiles, _PEERS))
                signals[f"{name}: {relation}"] = Signal(name, borrowed, proposes=False)
    return signals


def latest_signals(network: Network, models: Mapping[str, Ranker]) -> dict[str, Signal]:
    """What each item-to-item model makes of a user's latest items, where there are times."""
    if network.ages is None:
        return {}
    latest = _Latest(network.preferences, network.ages)
    return {
        f"{name}: latest": Signal(None, replace(ranker, left=latest), proposes=False)
        for name, ranker in models.items()
        if isinstance(ranker, Product) and ranker.through_items
    }
