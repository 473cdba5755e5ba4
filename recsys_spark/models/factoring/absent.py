"""A seeded sample of a relation's absent pairs, for the losses that cannot reach them all through a Gram matrix."""

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.sparse import ranks_of, row_of_entries
from recsys_spark.kernels.start_values import random_bits


def with_zeros(edges: Sparse, row_keys: Dense, per_edge: int, seed: int) -> Sparse:
    """`edges`, and up to `per_edge` stored zeros in the row of each. Columns with no edge are never drawn."""
    has_edge = edges.T.map(lambda block: np.diff(block.indptr) > 0)

    def add_zeros(block: csr_array, keys: np.ndarray) -> csr_array:
        if not block.nnz:
            return block
        candidates, rows = np.flatnonzero(has_edge.whole()).astype(np.int32), row_of_entries(block)
        draws = random_bits(keys[rows] + ranks_of(block).astype(np.uint64), per_edge, seed).ravel()
        columns = np.concatenate([block.indices, candidates[draws % np.uint64(len(candidates))]])
        values = np.pad(block.data, (0, len(draws)))
        # Duplicates add up, so a draw that hits an edge changes nothing.
        return csr_array((values, (np.concatenate([rows, rows.repeat(per_edge)]), columns)), shape=block.shape)

    return edges.transform(add_zeros, row_keys)
