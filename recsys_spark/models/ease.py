"""EASE (Steck 2019): B = −P / diag(P), with P = (RᵀR + λI)⁻¹ and a zero diagonal.

P is dense in items, but its large entries join related items. So the catalogue is cut into groups of related items,
and each group's rows of P come from one small inverse, over the group and the items closest to it.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from recsys_spark import limits
from recsys_spark.blocks import Blocks, Dense, Sparse
from recsys_spark.blocks.sparse import only, with_values
from recsys_spark.errors import InputError
from recsys_spark.kernels.precision import precision
from recsys_spark.models.base import Fitted, Model
from recsys_spark.models.knn import co_visits
from recsys_spark.models.network import ITEM, RATINGS, Network
from recsys_spark.models.one_task import Sample, Sampler, in_one_task, most_frequent, rows_among
from recsys_spark.models.product import Product

_EXACT = 2
"""A catalogue of up to this many blocks is inverted whole, which costs little more than its groups would."""
_CELL_BYTES = 20 * _EXACT**2
"""For each cell of a block: the inverse, and the copies that pruning makes."""
_PLANNING_ENTRIES = 5_000_000
_LONGEST_ROW = 5
"""In multiples of `k`. Popular items gain entries from many others' rows, and scoring reads them most."""


class EASE(Model):
    search: ClassVar = {"regularisation": (20, 50, 120, 300, 800, 2000), "binary": (False, True)}

    regularisation: PositiveFloat = 120
    """λ. Larger values favour popular items."""
    binary: bool = False
    """Whether each pair counts as 1, whatever its strength. A dislike then links items, but still never votes."""
    k: int = Field(200, ge=1, le=limits.K)
    """Entries of P kept for each item, by magnitude."""
    block_items: int = Field(2048, ge=2)
    """Items in one inverse. A catalogue of up to twice this size is solved exactly."""
    max_items: PositiveInt = 50_000
    """Only so many of the most popular items get weights."""

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        visits, engine = co_visits(network, self.binary), network.engine
        size = min(self.block_items, max(2, int((engine.budget.task_bytes / _CELL_BYTES) ** 0.5)))
        sampler = Sampler.within_budget(network, user_bytes=16, item_bytes=64)
        sampler.share = min(sampler.share, _PLANNING_ENTRIES / max(network.positive.entries, 1))
        plan, (cuts, known) = in_one_task(engine, lambda: self._plan(sampler.draw(self.seed), size))

        groups = Blocks.build(engine, cuts, lambda index: self._solve(visits, *plan.block(0)["groups"][index]))
        if groups.sum(lambda block: int(np.isnan(block.data).any())):
            raise InputError(f"ease: regularisation = {self.regularisation:g} is too small for this data; raise it")

        def in_item_order(rows: range) -> csr_array:
            places = rows_among(rows, *plan.block(0)["places"])
            found, starts = groups.take(places[places > 0] - 1), np.append(0, np.cumsum(places > 0))
            return csr_array((found.data, found.indices, found.indptr[starts]), shape=(len(rows), found.shape[1]))

        P = Sparse.from_blocks(network.nodes[ITEM].ids.numbers().map(in_item_order), visits.column_cuts)
        notes = [f"approximated the inverse in {len(cuts) - 1} groups of {size:,} items"] if len(cuts) > 2 else []
        if cuts[-1] < known:
            notes.append(f"gave weights to the {cuts[-1]:,} most popular items only")
        voters = network.relations[RATINGS].matrix if self.binary else network.positive
        return Fitted(Product(voters, self._weights(P), through_items=True), notes=notes)

    def _plan(self, sample: Sample, size: int) -> tuple[dict[str, Any], tuple[np.ndarray, int]]:
        counts = np.bincount(sample.matrix.indices)
        # Where the catalogue must be cut up, items with one user would make most of the groups and teach little.
        head = most_frequent(counts, min(self.max_items, max(_EXACT * size, (counts > 1).sum())))
        groups = [tuple(sample.items[head[part]] for part in group) for group in _groups(sample.matrix[:, head], size)]
        order = np.concatenate([core for core, _ in groups])
        cuts = np.cumsum([0, *(len(core) for core, _ in groups)])
        return {"groups": groups, "places": (np.sort(order), np.argsort(order) + 1)}, (cuts, len(counts))

    def _solve(self, visits: Sparse, core: np.ndarray, around: np.ndarray) -> csr_array:
        """The core's rows of P: the diagonal and the k largest other entries."""
        members, shape = np.union1d(core, around).astype(np.int32), (len(core), visits.shape[1])
        if not len(core):
            return csr_array(shape, dtype=np.float32)
        places = np.full(visits.shape[1], -1, np.int32)
        places[members] = np.arange(len(members))
        upper = precision((part.get() for part in visits.parts), places, self.regularisation)
        if upper is None:
            upper = np.full((len(members),) * 2, np.nan, np.float32)
        rows, diagonal = upper[places[core]] + upper.take(places[core], axis=1).T, (np.arange(len(core)), places[core])
        rows[diagonal] /= 2
        magnitudes, k = np.abs(rows), min(self.k + 1, len(members))
        magnitudes[diagonal] = np.inf
        least = np.partition(magnitudes, -k, axis=1)[:, [-k]]
        kept = np.flatnonzero(~(magnitudes < least) & (rows != 0))
        starts = np.searchsorted(kept, np.arange(len(core) + 1) * len(members)).astype(np.int32)
        return csr_array((rows.ravel()[kept], members[kept % len(members)], starts), shape=shape)

    def _weights(self, P: Sparse) -> Sparse:
        diagonal = P.map(lambda block, rows: block.diagonal(rows.start), P.numbers())

        def weigh(block: csr_array, mirrored: csr_array, rows: range) -> csr_array:
            # P is symmetric. Where both items' groups estimated an entry, take the mean: the imaginary part counts.
            both = _counted(block) + _counted(mirrored)
            B = with_values(both, -both.data.real / both.data.imag / diagonal.whole().take(both.indices))
            kept = B.indices != np.repeat(np.arange(rows.start, rows.stop), np.diff(B.indptr))
            return _largest(only(B, kept), _LONGEST_ROW * self.k)

        return P.transform(weigh, P.T, P.numbers())


def _groups(R: csr_array, size: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """(core, the items around it) for each group. The cores part R's columns, which come most popular first."""
    free = np.arange(R.shape[1])
    if len(free) <= _EXACT * size:
        return [(free, free[:0])]
    by_item = R.T.tocsr()
    item_scale, user_scale = (np.diff(side.indptr).clip(1).astype(np.float32) ** -0.5 for side in (by_item, R))

    def closeness(items: np.ndarray) -> np.ndarray:
        return by_item @ (item_scale[items] @ by_item[items] * user_scale) * item_scale

    groups = []
    while len(free):
        core = free[:1]
        for share in (32, 8, 2, 2):
            core = free[np.argsort(-closeness(core)[free], kind="stable")[: max(1, size // share)]]
        near = closeness(core)
        near[core] = -1
        groups.append((core, np.argsort(-near, kind="stable")[: size - len(core)]))
        free = free[near[free] >= 0]
    return groups


def _counted(block: csr_array) -> csr_array:
    return csr_array((block.data + 1j, block.indices, block.indptr), shape=block.shape)


def _largest(block: csr_array, most: int) -> csr_array:
    """Each row's `most` entries of the largest magnitude."""
    kept = np.ones(block.nnz, bool)
    for row in np.flatnonzero(np.diff(block.indptr) > most):
        entries = slice(block.indptr[row], block.indptr[row + 1])
        magnitudes = np.abs(block.data[entries])
        kept[entries] = magnitudes >= np.partition(magnitudes, -most)[-most]
    return only(block, kept)
