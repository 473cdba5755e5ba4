"""Vectors that a node has only in some categories, and the ranker that adds them to a shared model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.dense import block_indices, recut
from recsys_spark.blocks.sparse import best_of_rows, ranks_of, row_of_entries
from recsys_spark.errors import InputError
from recsys_spark.models.base import Ranker, Schema
from recsys_spark.models.dot import Dot
from recsys_spark.models.network import CATEGORY, ITEM

_TILE_ITEMS, _TILE_USERS, _STRIP = 8192, 256, 32
_PAIRS_AT_ONCE = 200_000


def check_categories(schema: Schema) -> None:
    if not any({*ends} == {ITEM, CATEGORY} for ends in schema.relations.values()):
        raise InputError('categories need a relation with source = "item" and target = "category"')


@dataclass
class Memberships:
    categories: Sparse
    """Nodes × categories."""
    vectors: Dense
    """A row for each entry of `categories`, in their order."""
    firsts: Dense
    """Each node's first row in `vectors`."""

    @classmethod
    def of(cls, categories: Sparse, vectors: Dense) -> Self:
        cuts = vectors.cuts
        return cls(
            categories, vectors, block_indices(categories).map(lambda i, block: cuts[i] + block.indptr[:-1], categories)
        )

    def take(self, nodes: np.ndarray) -> tuple[csr_array, np.ndarray]:
        """These nodes' categories, each with the number of its vector as its value, from 1; and the vectors."""
        block = self.categories.take(nodes)
        rows = self.firsts.take(nodes)[row_of_entries(block)] + ranks_of(block) - 1
        numbered = csr_array((np.arange(1, block.nnz + 1), block.indices, block.indptr), shape=block.shape)
        return numbered, self.vectors.take(rows)


class Vectors(NamedTuple):
    """Those of one category."""

    nodes: np.ndarray
    vectors: np.ndarray

    def within(self, start: int, stop: int) -> "Vectors":
        span = slice(*np.searchsorted(self.nodes, [start, stop]))
        return Vectors(self.nodes[span] - start, self.vectors[span])


def by_node(like: Sparse, received: Callable[[int], list[Any]], width: int) -> Memberships:
    """Regroup vectors by node. Block i of `like` receives lists of (category, *Vectors), in order of category."""

    def regroup(index: int, block: csr_array) -> dict[str, object]:
        empty = 0, np.zeros(0, np.int32), np.zeros((0, width), np.float32)
        categories, nodes, vectors = zip(empty, *(piece for pieces in received(index) for piece in pieces), strict=True)
        rows, columns = (
            np.concatenate(nodes, dtype=np.int32),
            np.repeat(np.array(categories, np.int32), list(map(len, nodes))),
        )
        pattern = csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=block.shape)
        return {"categories": pattern, "vectors": np.concatenate(vectors)[np.argsort(rows, kind="stable")]}

    parts = block_indices(like).map_named(regroup, like)
    categories = Sparse.from_blocks(parts["categories"], like.column_cuts)
    return Memberships.of(categories, recut(parts["vectors"]))


@dataclass
class ByCategory(Ranker):
    """score(u, i) = shared(u, i) + Σ_c users[u, c]·items[i, c], over the categories that both have a vector in."""

    shared: Dot
    users: Memberships
    items: Memberships

    def score(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        scores, rows = self.shared.score(users, pairs), row_of_entries(pairs)
        for first in range(0, pairs.nnz, _PAIRS_AT_ONCE):
            span = slice(first, first + _PAIRS_AT_ONCE)
            scores[span] += self._additions(users[rows[span]], pairs.indices[span])
        return scores

    def top(self, users: np.ndarray, k: int, seen: csr_array, allowed: np.ndarray | None) -> csr_array:
        x, (of_users, u) = self.shared.users.take(users), self.users.take(users)
        tiles = [slice(first, first + _TILE_USERS) for first in range(0, len(users), _TILE_USERS)]
        best = csr_array(seen.shape, dtype=np.float32)
        floors = np.where(x.any(axis=1), np.finfo(np.float32).min, np.inf).astype(np.float32)
        for first in range(0, len(self.shared.items) if tiles else 0, _TILE_ITEMS):
            items = np.arange(first, min(first + _TILE_ITEMS, len(self.shared.items)))
            items = items if allowed is None else items[allowed[items]]
            y = self.shared.items.take(items)
            items, y = items[y.any(axis=1)], y[y.any(axis=1)]
            of_items, v = self.items.take(items)
            by_category = {category: (rows, v[numbers]) for category, rows, numbers in _columns(of_items)}
            masked, found = seen[:, items], [(best.data, row_of_entries(best), best.indices)]
            for tile in tiles:
                # Items are the rows, so that a category adds to whole rows.
                scores = y @ x[tile].T
                for category, members, numbers in _columns(of_users[tile]):
                    if category in by_category:
                        rows, vectors = by_category[category]
                        scores[np.ix_(rows, members)] += vectors @ u[numbers].T
                scores[masked[tile].indices, row_of_entries(masked[tile])] = -np.inf
                rows, members = np.divmod(np.flatnonzero(scores >= _floors(scores, floors[tile], k)), scores.shape[1])
                found.append((scores[rows, members], members + tile.start, items[rows]))
            values, *places = map(np.concatenate, zip(*found, strict=True))
            best = best_of_rows(csr_array((values, [p.astype(np.int32) for p in places]), shape=seen.shape), k)
            full = np.flatnonzero(np.diff(best.indptr) == k)
            floors[full] = best.data[best.indptr[full + 1] - 1]
        return best

    def because(self, users: np.ndarray, pairs: csr_array, liked: csr_array) -> np.ndarray:
        return self.shared.because(users, pairs, liked)

    def _additions(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        (distinct_users, users), (distinct_items, items) = (np.unique(n, return_inverse=True) for n in (users, items))
        (of_users, u), (of_items, v) = self.users.take(distinct_users), self.items.take(distinct_items)
        wanted = of_items[items]
        if not wanted.nnz:
            return np.zeros(len(users), np.float32)
        pairs = row_of_entries(wanted)
        theirs = of_users[users[pairs], wanted.indices]
        shared = np.flatnonzero(theirs)
        products = np.einsum("ij,ij->i", u[theirs[shared] - 1], v[wanted.data[shared] - 1])
        return np.bincount(pairs[shared], products, len(users)).astype(np.float32)


def _columns(numbered: csr_array) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Each category that has members, with their rows and the places of their vectors."""
    by_column = numbered.tocsc()
    spans = ((c, slice(*by_column.indptr[c : c + 2])) for c in np.flatnonzero(np.diff(by_column.indptr)))
    return [(int(category), by_column.indices[span], by_column.data[span] - 1) for category, span in spans]


def _floors(scores: np.ndarray, known: np.ndarray, k: int) -> np.ndarray:
    """A score that each column's k best all reach: the k-th largest of its strips' maxima is one."""
    strips = len(scores) // _STRIP
    if strips < k:
        return known
    maxima = scores[: strips * _STRIP].reshape(strips, _STRIP, -1).max(axis=1)
    return np.maximum(known, np.partition(maxima, -k, axis=0)[-k])
