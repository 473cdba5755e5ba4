"""HeteroMF's contexts. Only a node that has data in a context has a row for it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.dense import recut
from recsys_spark.blocks.product import block_sums
from recsys_spark.blocks.sparse import best_of_rows, row_of_entries, with_values


@dataclass
class Facet:
    """One end of a relation: the context factors z of one node type. Block i belongs to that type's block i."""

    node_type: str
    values: Sparse
    """Its rows × the other end's rows, standardised."""
    layout: Dense
    """For each row: its node's place in the block, and its context. Ordered by node."""
    contexts: int = 1
    transfer: np.ndarray = field(init=False)
    """M for each context."""
    precision: np.ndarray = field(init=False)
    """a for each context."""
    moments: Dense = field(init=False)
    """For each row: ‖E z‖², and the variance of each coordinate of z."""


def whole_relation(source: str, target: str, values: Sparse) -> tuple[Facet, Facet]:
    """A relation that is one context."""
    rows, columns = (
        Facet(node_type, matrix, matrix.map(lambda block: _layout(np.zeros(block.shape[0]))))
        for node_type, matrix in ((source, values), (target, values.T))
    )
    return rows, columns


def item_contexts(categories: Sparse, values: Sparse, most: int) -> tuple[Dense, int]:
    """Each item's context, and their number.

    The `most` − 1 categories with the most ratings are contexts, and an item is in the smallest of those that it
    belongs to. Context 0 holds the other items.
    """

    def count(block: csr_array, rated: csr_array) -> np.ndarray:
        return np.bincount(block.indices, block_sums(rated, 0)[row_of_entries(block)], block.shape[1])

    sizes = categories.sum(count, values.T)
    kept = np.argsort(-sizes, kind="stable")[: min(most - 1, np.count_nonzero(sizes))]
    context_of = np.zeros(len(sizes), np.int32)
    context_of[kept] = 1 + np.arange(len(kept))

    def choose(block: csr_array) -> np.ndarray:
        smallest, contexts = best_of_rows(with_values(block, context_of[block.indices]), 1), np.zeros(block.shape[0])
        contexts[row_of_entries(smallest)] = smallest.data
        return contexts.astype(np.int32)

    return categories.map(choose), len(kept) + 1


def split_by_column(source: str, target: str, values: Sparse, contexts: Dense, count: int) -> tuple[Facet, Facet]:
    """A relation whose entries are in their column's context. Each row becomes one for each context that it meets."""

    def split(block: csr_array) -> dict[str, object]:
        pattern, known = contexts.touched(block)
        pairs, rows = np.unique(row_of_entries(block) * np.int64(count) + known[pattern.indices], return_inverse=True)
        matrix = csr_array((block.data, (rows.astype(np.int32), block.indices)), shape=(len(pairs), block.shape[1]))
        return {"values": matrix, "layout": np.column_stack(np.divmod(pairs, count)).astype(np.int32)}

    made = values.map_named(split)
    layout = recut(made["layout"])
    matrix = Sparse(values.engine, layout.cuts, made["values"].parts, values.column_cuts)
    return Facet(source, matrix, layout, count), Facet(target, matrix.T, contexts.map(_layout), count)


def per_context(matrices: np.ndarray, contexts: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Row i is matrices[contexts[i]]·vectors[i]."""
    products = np.empty(vectors.shape, np.float32)
    for context, matrix in enumerate(matrices):
        rows = np.flatnonzero(contexts == context)
        products[rows] = vectors[rows] @ matrix.T.astype(np.float32)
    return products


def _layout(contexts: np.ndarray) -> np.ndarray:
    return np.column_stack([np.arange(len(contexts)), contexts]).astype(np.int32)
