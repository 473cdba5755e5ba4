"""The users on whom models are judged, and what they went on to like. A sample, so the driver can hold it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Engine, Sparse
from recsys_spark.blocks.rows import stack
from recsys_spark.blocks.sparse import only, row_of_entries, values_at, with_values
from recsys_spark.config.pipeline import ListSettings, Pipeline
from recsys_spark.kernels.hashing import uniform
from recsys_spark.models.base import Scorer
from recsys_spark.models.network import LIKED, USER
from recsys_spark.models.serving import Chain, batch_for, batches, fill
from recsys_spark.stages.snapshot import Snapshot

T = TypeVar("T")
_SAMPLE_SALT = 1


def barred(seen: csr_array, settings: ListSettings) -> csr_array:
    """The seen pairs that a list may not repeat."""
    if settings.repeat_after_days is not None:
        return only(seen, seen.data < settings.repeat_after_days)
    return csr_array(seen.shape, dtype=np.float32) if settings.repeats else seen


def judged_k(pipeline: Pipeline) -> int:
    return pipeline.evaluation.k or next(iter(pipeline.lists.values())).k


@dataclass
class Panel:
    """Judged by the first list's k and its rule on repeats."""

    k: int
    users: np.ndarray
    """Those with a relevant held-out item."""
    keys: np.ndarray
    relevant: csr_array
    history: np.ndarray
    """How many items each had touched before the cut-off."""
    raters: np.ndarray
    """Those with any held-out row."""
    share: float
    """Of all such users."""
    snapshot: Snapshot
    settings: ListSettings

    @classmethod
    def of(cls, pipeline: Pipeline, snapshot: Snapshot, most: int) -> "Panel | None":
        """None where nothing is held out."""
        held_out, seen = snapshot.held_out.feedback, snapshot.holdout_seen
        if held_out is None or seen is None:
            return None
        settings = next(iter(pipeline.lists.values()))
        share = min(1, most / max(1, held_out.sum(lambda block: np.count_nonzero(np.diff(block.indptr)))))

        def sample(later: csr_array, earlier: csr_array, seen: csr_array, keys: np.ndarray, numbers: range) -> tuple:
            rows = np.flatnonzero((np.diff(later.indptr) > 0) & (uniform(keys, _SAMPLE_SALT) < share))
            later, out = later[rows], barred(seen[rows], settings)
            is_new = values_at(with_values(out, np.ones(out.nnz)), row_of_entries(later), later.indices) == 0
            relevant = only(with_values(later, np.ones(later.nnz)), (later.data >= LIKED) & is_new)
            return rows + numbers.start, keys[rows], relevant, np.diff(earlier.indptr)[rows]

        others = snapshot.holdout.preferences, seen, snapshot.full.nodes[USER].keys, held_out.numbers()
        raters, keys, relevant, history = map(stack, zip(*held_out.collect(sample, *others), strict=True))
        rows = np.flatnonzero(np.diff(relevant.indptr))
        if not len(rows):
            return None
        k = judged_k(pipeline)
        return cls(k, raters[rows], keys[rows], relevant[rows], history[rows], raters, share, snapshot, settings)

    @property
    def engine(self) -> Engine:
        return self.snapshot.full.engine

    def over_users(self, work: Callable[[np.ndarray, csr_array], T], groups: Sequence[np.ndarray] = ()) -> list[T]:
        """work(users, what they may not be offered), in a task for each group. By default, all users in batches."""
        seen, settings = self.snapshot.holdout_seen, self.settings
        assert isinstance(seen, Sparse)
        groups = groups or batches(self.users, min(batch_for(self.k), -(-len(self.users) // 2)))
        return self.engine.run(
            lambda index: work(groups[index], barred(seen.take(groups[index]), settings)), len(groups)
        )

    def lists(self, chain: Chain) -> csr_array:
        k = self.k
        return stack(self.over_users(lambda users, seen: fill(chain, users, k, seen).ranked))

    def errors(self, predictor: Scorer) -> csr_array | None:
        """Prediction less rating, with a row for each of `raters`. None where no ratings are held out."""
        truth, scale, groups = self.snapshot.held_out.ratings, self.snapshot.holdout.scale, batches(self.raters)
        if truth is None or scale is None:
            return None

        def errors(index: int) -> csr_array:
            ratings = truth.take(groups[index])
            return with_values(ratings, predictor.score(groups[index], ratings).clip(*scale) - ratings.data)

        return stack(self.engine.run(errors, len(groups)))
