"""Fills users' lists from a chain of rankers, under the rules that apply before top-k."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.listing import Slots
from recsys_spark.models.base import Ranker
from recsys_spark.models.blend import WITNESSES, Blend

Chain = Mapping[str, Ranker | Blend]
"""By the names that they have in the `source` column."""

BATCH = 2048
"""Users scored at once. Memory follows this, not the block."""
_DEEPEST = 4096
"""How far down each ranker a list with a cap per category looks."""


@dataclass(frozen=True)
class Cap:
    most: int
    categories: csr_array
    """Items × categories."""


@dataclass(frozen=True)
class Lists:
    ranked: csr_array
    """A row of scores per user, best first."""
    sources: np.ndarray
    """For each entry, its ranker's place in the chain."""
    witnesses: np.ndarray
    """For each entry from a blend, the members that ranked it highest. −1 elsewhere."""


def fill(
    chain: Chain,
    users: np.ndarray,
    k: int,
    seen: csr_array,
    allowed: np.ndarray | None = None,
    cap: Cap | None = None,
) -> Lists:
    """Each ranker is asked only for the users whose lists are still short."""
    slots = Slots(len(users), k)
    sources, witnesses = np.zeros(slots.items.size, np.int16), np.full((slots.items.size, WITNESSES), -1, np.int16)
    limit = cap or Cap(k, csr_array((seen.shape[1], 1), dtype=np.float32))
    for source, ranker in enumerate(chain.values()):
        rows, depth = np.flatnonzero(slots.counts < k), 4 * k if cap else k
        # A blend's cost grows with its depth many times over, so it leaves the rest to the fallbacks.
        goes_deeper = cap is not None and not isinstance(ranker, Blend)
        while len(rows):
            request = users[rows], depth, seen if len(rows) == len(users) else seen[rows], allowed
            found, keenest = ranker.rank(*request) if isinstance(ranker, Blend) else (ranker.top(*request), None)
            taken = slots.extend(rows, found, limit.categories, limit.most)
            sources[taken[taken >= 0]] = source
            if keenest is not None:
                witnesses[taken[taken >= 0]] = keenest[taken >= 0]
            has_more = (np.diff(found.indptr) == depth) & (goes_deeper and depth < _DEEPEST)
            rows, depth = rows[has_more & (slots.counts[rows] < k)], min(8 * depth, _DEEPEST)
    filled = np.arange(k) < slots.counts[:, None]
    starts = np.concatenate([[0], slots.counts.cumsum()]).astype(np.int32)
    ranked = csr_array((slots.scores[filled], slots.items[filled], starts), shape=seen.shape)
    return Lists(ranked, sources[filled.ravel()], witnesses[filled.ravel()])


def batch_for(k: int) -> int:
    """Longer lists have more candidates, so fewer users fit."""
    return BATCH * 30 // max(k, 30)


def batches(users: np.ndarray, size: int = BATCH) -> list[np.ndarray]:
    return [users[start : start + size] for start in range(0, len(users), size)]
