"""Decides in which order to multiply a chain, from the degrees alone, and keeps what it has multiplied."""

import logging
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import block_sums, full_product, identity, row_sums, sliced_product, top_product
from recsys_spark.blocks.sparse import with_values
from recsys_spark.models.network import Network
from recsys_spark.models.paths.factors import Chain, Factors, transposed
from recsys_spark.models.paths.language import schema_of, spell

log = logging.getLogger(__name__)

_STORE_WORK = 20
"""What storing an entry of a partial product costs, in multiplications."""
_BYTES_PER_ENTRY = 64
"""An entry takes 8 bytes. The rest of a task's memory is for its copies and for the other side of the product."""


class Planner:
    """Use one for all paths over a network, so that they share their sub-paths.

    Products are exact, unless `prune` caps the entries in a row of a partial product or a block of one would not
    fit a task. `notes` says what was cut.
    """

    def __init__(self, network: Network, prune: int | None = None) -> None:
        self.network, self.prune = network, prune
        self.schema, self.factors = schema_of(network), Factors(network)
        self.notes: list[str] = []
        self._products: dict[Chain, Sparse] = {}
        self._pruned: set[Chain] = set()
        self._lengths: dict[Chain, Dense] = {}
        self._works: dict[tuple[Chain, Chain], float] = {}
        self._reached: dict[Chain, tuple[int, float]] = {}

    def name(self, chain: Chain) -> str:
        return spell(tuple(factor.step for factor in chain), self.schema)

    def plan(self, chain: Chain) -> tuple[float, int]:
        """(at most how many multiplications the chain takes, how many factors are left of its last product)."""
        return min(
            (self._cost(chain[:cut]) + self._cost(chain[cut:]) + self._work(chain[:cut], chain[cut:]), cut)
            for cut in range(1, len(chain))
        )

    def operands(self, chain: Chain) -> tuple[Sparse, Sparse]:
        """Two matrices whose product is the chain's."""
        if len(chain) == 1:
            return identity(self.factors[chain[0]]), self.factors[chain[0]]
        cost, cut = self.plan(chain)
        left, right = chain[:cut], chain[cut:]
        log.info("%s: (%s)(%s), at most %.2g multiplications", *map(self.name, (chain, left, right)), cost)
        return self.product(left), self.product(right)

    def product(self, chain: Chain) -> Sparse:
        if len(chain) == 1:
            return self.factors[chain[0]]
        if chain not in self._products:
            mirror = transposed(chain)
            self._products[chain] = self._products[mirror].T if mirror in self._products else self._multiply(chain)
            if mirror in self._pruned:
                self._pruned.add(chain)
        return self._products[chain]

    def squares(self, chain: Chain, weights: Dense | None = None) -> Dense:
        """Σ_j weights[j]·H[i, j]² for each row of the chain's product H. Exact, whatever was pruned."""
        if chain in self._products and chain not in self._pruned:
            first, rest = self._products[chain], []
        else:
            first, *rest = (self.factors[factor] for factor in chain)
        return first.map(lambda block: _squares(block, rest, weights))

    def _multiply(self, chain: Chain) -> Sparse:
        left, right = self.operands(chain)
        lengths, width = row_sums(right, 0), right.shape[1]
        room = self.network.engine.budget.task_bytes // _BYTES_PER_ENTRY

        def longest_row_that_fits(block: csr_array) -> int:
            entries = np.minimum(_reach(block, lengths), width).sum(dtype=np.float64)
            return width if entries <= room else max(1, room // block.shape[0])

        fitting = min(left.collect(longest_row_that_fits))
        kept = min(fitting, self.prune or width)
        _, cut = self.plan(chain)
        if self._pruned & {chain[:cut], chain[cut:]}:
            self._pruned.add(chain)
        if kept >= width:
            return full_product(left, right)
        product = top_product(left, right, kept)
        if full_rows := product.sum(lambda block: int((np.diff(block.indptr) == kept).sum())):
            self._pruned.add(chain)
            cause = "as prune asks" if kept == self.prune else "to fit engine.task_mb"
            self.notes.append(
                f"{self.name(chain)}: pruned {full_rows:,} rows to their {kept:,} largest entries, {cause}"
            )
        return product

    def _cost(self, chain: Chain) -> float:
        """Of having the chain's product stored."""
        if len(chain) == 1 or chain in self._products or transposed(chain) in self._products:
            return 0
        return self.plan(chain)[0] + _STORE_WORK * self._size(chain)[1]

    def _work(self, left: Chain, right: Chain) -> float:
        """Σ over the middle nodes of (entries in its column on the left)·(entries in its row on the right)."""
        if (left, right) not in self._works:
            arriving, leaving = self._row_lengths(transposed(left)), self._row_lengths(right)
            self._works[left, right] = float(arriving.sum(lambda a, b: a.astype(np.float64) @ b, leaving))
        return self._works[left, right]

    def _size(self, chain: Chain) -> tuple[int, float]:
        """(rows with an entry, at most how many entries)."""
        if chain not in self._reached:
            self._reached[chain] = self._row_lengths(chain).sum(
                lambda lengths: (int(np.count_nonzero(lengths)), float(lengths.sum(dtype=np.float64)))
            )
        return self._reached[chain]

    def _row_lengths(self, chain: Chain) -> Dense:
        """At most how many entries each row of the product has: no more than its walks, nor than there are ends."""
        if chain not in self._lengths:
            first = self.factors[chain[0]]
            if len(chain) == 1:
                self._lengths[chain] = row_sums(first, 0)
            else:
                onward, (ends, _) = self._row_lengths(chain[1:]), self._size((chain[-1].T,))
                self._lengths[chain] = first.map(lambda block: np.minimum(_reach(block, onward), ends))
        return self._lengths[chain]


def _reach(block: csr_array, lengths: Dense) -> np.ndarray:
    pattern, known = lengths.touched(block)
    return with_values(pattern, np.ones(block.nnz, np.float32)) @ known


def _squares(block: csr_array, rest: Sequence[Sparse], weights: Dense | None) -> np.ndarray:
    if rest:
        return np.concatenate([_squares(rows, rest[1:], weights) for rows in sliced_product(block, rest[0])])
    if weights is None:
        return block_sums(block, 2)
    pattern, known = weights.touched(block)
    return with_values(pattern, pattern.data**2) @ known
