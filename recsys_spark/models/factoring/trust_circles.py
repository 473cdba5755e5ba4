"""Who is in whose circle, and with what weight (Yang, Steck and Liu 2012).

v is in u's circle for category c when u trusts v and both have rated in c. N_v^c counts v's ratings in c.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense, Sparse, balanced_cuts
from recsys_spark.blocks.product import block_sums, inverse, scale_rows
from recsys_spark.blocks.sparse import row_of_entries, with_values
from recsys_spark.errors import InputError
from recsys_spark.models.network import CATEGORY, ITEM, Network

Weighting = Literal["equal", "expertise", "votes", "split"]

_EDGES_AT_ONCE = 200_000


@dataclass
class TrustCircles:
    trust: Sparse
    categories: Sparse
    """Items × categories, all ones."""
    counts: Sparse
    """Users × categories: N."""
    members: Sparse
    """Its transpose."""
    totals: Dense
    """Each user's number of ratings."""

    @classmethod
    def of(cls, network: Network) -> Self:
        given = network.between(ITEM, CATEGORY)
        if network.trust is None or given is None:
            raise InputError("circles need a [trust] input and a relation from item to category")
        categories = given.revalued(np.ones_like)

        def count(block: csr_array) -> csr_array:
            pattern, rows = categories.touched(with_values(block, np.ones(block.nnz)))
            return (pattern @ rows).sorted_indices()

        counts = Sparse.from_blocks(network.preferences.map(count), categories.column_cuts)
        return cls(
            network.trust, categories, counts, counts.T, network.preferences.map(lambda block: block_sums(block, 0))
        )

    def sizes(self) -> np.ndarray:
        """The number of ratings in each category."""
        return np.concatenate(self.members.collect(block_sums)).astype(np.int64)

    def groups(self, sizes: np.ndarray) -> np.ndarray:
        """Cuts of the categories into tasks of about equal work."""
        return balanced_cuts(sizes, self.trust.engine)

    def circle(self, category: int, weighting: Weighting) -> tuple[np.ndarray, csr_array]:
        """Called in a task: the users who rated in the category, and S among them. A row sums to 1 or is empty."""
        row = self.members.take(np.array([category]))
        members, expertise = row.indices, row.data
        edges = self.trust.take(members)[:, members]
        edges = with_values(edges, np.ones(edges.nnz))
        match weighting:
            case "equal":
                weights = edges.data
            case "expertise":
                weights = expertise[edges.indices]
            case "votes":
                weights = (expertise * (edges.T @ (expertise / self.totals.take(members))))[edges.indices]
            case "split":
                weights = expertise[edges.indices] / self._in_common(members, edges)
        weighted = with_values(edges, weights)
        return members, scale_rows(weighted, inverse(block_sums(weighted)))

    def _in_common(self, members: np.ndarray, edges: csr_array) -> np.ndarray:
        """For each edge, the trustee's ratings in the categories that the truster has rated in too."""
        counts, trusters, totals = self.counts.take(members), row_of_entries(edges), np.zeros(edges.nnz, np.float32)
        for first in range(0, edges.nnz, _EDGES_AT_ONCE):
            span = slice(first, first + _EDGES_AT_ONCE)
            totals[span] = block_sums(counts[trusters[span]].sign().multiply(counts[edges.indices[span]]))
        return totals
