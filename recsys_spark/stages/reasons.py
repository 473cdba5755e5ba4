"""Says why each item is in a list, from the evidence that put it there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from recsys_spark.blocks import Blocks, Sparse
from recsys_spark.blocks.sparse import best_of_rows, only, row_of_entries
from recsys_spark.models.base import Ranker
from recsys_spark.models.blend import Blend
from recsys_spark.models.network import ITEM, TRUST
from recsys_spark.models.popular import Popularity
from recsys_spark.models.product import Product
from recsys_spark.models.serving import Chain, Lists
from recsys_spark.models.signals import Affinity
from recsys_spark.stages.snapshot import Snapshot

_FEWEST_FRIENDS = 3
"""A count is given only from this many up, and never when it is everyone that the user trusts. So it never tells
what any one of them liked."""
_GENERAL = "general"


@dataclass
class Reasons:
    """Built on the driver, and called in tasks."""

    liked: Sparse
    friends: Product | None
    """Counts the trusted users who liked an item."""
    ids: dict[str, Blocks[pa.Array]]
    names: dict[str, Blocks[pa.Array]]

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Reasons":
        network = snapshot.full
        friends = None if network.trust is None else Product(network.trust.revalued(np.ones_like), network.liked)
        ids = {node_type: nodes.ids for node_type, nodes in network.nodes.items()}
        return cls(network.liked, friends, ids, {node_type: snapshot.names(node_type) for node_type in ids})

    def columns(self, chain: Chain, users: np.ndarray, lists: Lists) -> dict[str, pa.Array]:
        found, liked = _Found(lists.ranked.nnz), self.liked.take(users)
        counts = None
        for origin, ranker, entries in _witnesses(chain, lists):
            if not (asked := entries & found.open).any():
                continue
            if self.friends is not None and origin.partition(":")[0] == TRUST and _is_about_users(ranker):
                counts = _tellable_counts(self.friends, users, lists.ranked) if counts is None else counts
                told = np.flatnonzero(asked & (counts > 0))
                count = pa.array(counts[told])
                found.add(told, TRUST, _join(count.cast(pa.string()), " people you trust liked it"), count=count)
            else:
                self._ask(found, ranker, users, only(lists.ranked, asked), np.flatnonzero(asked), liked)
        return found.columns()

    def _ask(
        self,
        found: "_Found",
        ranker: Ranker,
        users: np.ndarray,
        pairs: csr_array,
        entries: np.ndarray,
        liked: csr_array,
    ) -> None:
        if isinstance(ranker, Popularity):
            found.add(entries[ranker.score(users, pairs) > 0], "popular", "Popular with other users")
        elif isinstance(ranker, Affinity):
            shared = ranker.shared(users, pairs)
            strongest = best_of_rows(only(shared, shared.data > 0), 1)
            node_type, nodes = ranker.node_type, strongest.indices
            text = _join(f"Matches your interest in the {node_type} ", self.names[node_type].take(nodes))
            found.add(entries[row_of_entries(strongest)], node_type, text, category=self.ids[node_type].take(nodes))
        else:
            items = ranker.because(users, pairs, liked)
            known = items[items >= 0]
            text = _join("Because you liked ", self.names[ITEM].take(known))
            found.add(entries[items >= 0], ITEM, text, item=self.ids[ITEM].take(known))


def _tellable_counts(friends: Product, users: np.ndarray, pairs: csr_array) -> np.ndarray:
    """How many trusted users liked each item, or 0 where that would tell too much."""
    counts = friends.score(users, pairs).round().astype(np.int32)
    trusted = np.diff(friends.left.take(users).indptr)[row_of_entries(pairs)]
    return counts * ((counts >= _FEWEST_FRIENDS) & (counts < trusted))


def _witnesses(chain: Chain, lists: Lists) -> Iterator[tuple[str, Ranker, np.ndarray]]:
    """Whom to ask about which entries: each ranker about its own, and a blend's members in order of keenness."""
    for place, (name, ranker) in enumerate(chain.items()):
        if not isinstance(ranker, Blend):
            yield name, ranker, lists.sources == place
            continue
        for keenest in lists.witnesses.T:
            for member, ((_, origin), proposer) in enumerate(ranker.features.proposers.items()):
                yield origin, proposer, keenest == member


def _is_about_users(ranker: Ranker) -> bool:
    """False for a model that merely has a relation's name, unless its evidence is other users too."""
    return isinstance(ranker, Product) and not ranker.through_items


def _join(*pieces: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


class _Found:
    """Reasons, gathered in pieces."""

    def __init__(self, entries: int) -> None:
        self.open = np.ones(entries, bool)
        self._entries: list[np.ndarray] = []
        self._pieces: list[dict[str, pa.Array]] = []

    def add(self, entries: np.ndarray, kind: str, text: str | pa.Array, **parts: pa.Array) -> None:
        size = len(entries)
        self.open[entries] = False
        self._entries.append(entries)
        self._pieces.append(
            {
                "reason": pa.repeat(text, size) if isinstance(text, str) else text,
                "reason_kind": pa.repeat(kind, size),
                "reason_item": parts.get("item", pa.nulls(size, pa.string())),
                "reason_category": parts.get("category", pa.nulls(size, pa.string())),
                "reason_count": parts.get("count", pa.nulls(size, pa.int32())),
            }
        )

    def columns(self) -> dict[str, pa.Array]:
        self.add(np.flatnonzero(self.open), _GENERAL, "Picked for you")
        order = np.argsort(np.concatenate(self._entries), kind="stable")
        return {name: pa.concat_arrays([each[name] for each in self._pieces]).take(order) for name in self._pieces[0]}
