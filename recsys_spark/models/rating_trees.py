"""Boosted trees that predict what biases and a small factor model leave of a rating.

A rating must not see itself in its own features. So the ratings are dealt into folds, and those of each fold are
described by the evidence of all the others. New pairs are described by the evidence of all ratings.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt
from scipy.sparse import csr_array

from recsys_spark.blocks import Blocks, Dense, Sparse
from recsys_spark.blocks.engine import free_cores
from recsys_spark.blocks.sparse import only, row_of_entries, row_slice
from recsys_spark.errors import InputError
from recsys_spark.kernels.forest import MOST_LEAVES, Forest
from recsys_spark.kernels.hashing import uniform
from recsys_spark.models.base import Fitted, Model, Scorer
from recsys_spark.models.network import ITEM, USER, Network
from recsys_spark.models.rating_features import Context, Evidence

_ROW_BYTES = 1024
"""An example's features, their copies, and LightGBM's own bins and gradients."""
_PAIRS_AT_ONCE = 200_000


@dataclass
class Boosted(Scorer):
    evidence: Evidence
    forest: Forest

    def score(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        scores = np.empty(pairs.nnz, np.float32)
        cuts = np.unique([*np.searchsorted(pairs.indptr, np.arange(0, pairs.nnz, _PAIRS_AT_ONCE)), len(users)])
        for start, stop in pairwise(cuts):
            columns = self.evidence.columns(users[start:stop], row_slice(pairs, start, stop))
            scores[pairs.indptr[start] : pairs.indptr[stop]] = columns[0] + self.forest.predict(columns)
        return scores


class RatingTrees(Model):
    """Not tuned: a fit is slow, and its error hardly moves with these settings."""

    trees: PositiveInt = 400
    """Rounds of boosting."""
    leaves: int = Field(32, ge=2, le=MOST_LEAVES)
    """The most in one tree."""
    learning_rate: float = Field(0.06, gt=0, le=1)
    """The weight of each tree."""
    folds: int = Field(6, ge=2, le=100)
    """More folds bring the features of examples closer to those of new pairs, and take longer."""
    max_examples: PositiveInt = 1_000_000
    """The trees learn from a sample of at most about this many ratings. The features always use all."""

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        ratings, engine = network.ratings, network.engine
        if ratings is None:
            raise InputError("rating_trees needs a rating column in [ratings]")
        most = min(self.max_examples, engine.budget.task_bytes // _ROW_BYTES)
        share = min(1.0, most / max(ratings.entries, 1))
        context, lots = Context.of(network, ratings, self.seed), self._lots(network, ratings)
        starts = [fold / self.folds for fold in range(self.folds) if fold / self.folds < share]
        examples = [_examples(ratings, lots, context, low, min(low + 1 / self.folds, share)) for low in starts]
        (forest,) = engine.run(lambda _: self._boost(examples), 1)
        notes = [f"trained the trees on a sample of {share:.1%} of the ratings"] if share < 1 else []
        return Fitted(predictor=Boosted(Evidence.of(ratings, context), forest), notes=notes)

    def _lots(self, network: Network, ratings: Sparse) -> Dense:
        """For each rating, a number in [0, 1) that depends on its two ids alone."""
        item_keys = network.nodes[ITEM].keys

        def draw(block: csr_array, user_keys: np.ndarray) -> np.ndarray:
            pattern, keys = item_keys.touched(block)
            return uniform(user_keys[row_of_entries(block)], keys[pattern.indices] + np.uint64(self.seed % 2**64))

        return ratings.map(draw, network.nodes[USER].keys)

    def _boost(self, examples: list[Blocks[Any]]) -> Forest:
        import lightgbm  # Slow to load, and only this one task needs it.

        table = np.concatenate([part.get() for fold in examples for part in fold.parts])
        if len(table) < 2:
            return Forest.from_lightgbm({"tree_info": []})
        settings = {
            "objective": "l2",
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": 100,
            "lambda_l2": 100,
            "feature_fraction": 0.5,
            "extra_trees": True,  # Random thresholds: ratings are mostly noise, which the best threshold would fit.
            "max_bin": 63,
            "use_missing": False,
            "seed": self.seed % 2**31,
            "deterministic": True,
            "force_row_wise": True,
            "num_threads": free_cores(),
            "verbosity": -1,
        }

        booster = lightgbm.train(settings, lightgbm.Dataset(table[:, 1:].copy(), table[:, 0].copy()), self.trees)
        return Forest.from_lightgbm(booster.dump_model())


def _examples(ratings: Sparse, lots: Dense, context: Context, low: float, high: float) -> Blocks[Any]:
    """A row of (residual, features) for each rating whose lot is in [low, high)."""
    evidence = Evidence.of(
        ratings.transform(lambda block, lot: only(block, (lot < low) | (lot >= high)), lots), context
    )

    def describe(block: csr_array, lot: np.ndarray, rows: range) -> np.ndarray:
        held = only(block, (lot >= low) & (lot < high))
        columns = evidence.columns(np.arange(rows.start, rows.stop), held)
        return np.column_stack([held.data - columns[0], columns.T])

    return ratings.map(describe, lots, ratings.numbers())
