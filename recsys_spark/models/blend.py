"""A learned ranking of the candidates of all models (LambdaMART, Burges 2010)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks.sparse import best_entries, row_of_entries, with_values
from recsys_spark.kernels.forest import Forest
from recsys_spark.models.features import Features

FOLDS = 2
WITNESSES = 4
_TREES = 250
_PARAMETERS = {
    "objective": "lambdarank",
    "learning_rate": 0.04,
    "num_leaves": 16,
    "min_data_in_leaf": 200,
    "lambda_l2": 10.0,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "lambdarank_truncation_level": 20,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


@dataclass
class Blend:
    features: Features
    forests: list[Forest]

    def rank(
        self, users: np.ndarray, k: int, seen: csr_array, allowed: np.ndarray | None
    ) -> tuple[csr_array, np.ndarray]:
        """As `Ranker.top`, and for each entry the proposers that ranked it highest, padded with −1."""
        pool = self.features.pool(users, k, seen, allowed)
        columns = np.stack(list(self.features.columns(users, pool).values()), dtype=np.float32)
        scores = np.mean([forest.predict(columns) for forest in self.forests], axis=0)
        ranked, places = best_entries(with_values(pool.pairs, scores), k)
        ranks = np.pad(pool.ranks[:, places].T, ((0, 0), (0, WITNESSES)), constant_values=np.inf)
        keenest = np.argsort(ranks, axis=1, kind="stable")[:, :WITNESSES]
        return ranked, np.where(np.isfinite(np.take_along_axis(ranks, keenest, axis=1)), keenest, -1)


@dataclass
class Examples:
    """The candidates of some held-out users."""

    labels: csr_array
    """1 where the user went on to like the item, and a stored 0 elsewhere."""
    columns: np.ndarray
    """Features × candidates."""
    folds: np.ndarray
    """Each user's."""


def fit_forest(batches: Sequence[Examples], left_out: int, keep: float) -> Forest | None:
    """From the users outside one fold, with the share `keep` of their misses. None if there is nothing to learn."""
    import lightgbm

    random = np.random.default_rng(left_out)
    features, labels, sizes = [], [], []
    for batch in batches:
        teaches = (batch.folds != left_out) & (batch.labels.sum(axis=1) > 0)
        rows = row_of_entries(batch.labels)
        kept = np.flatnonzero(teaches[rows] & ((batch.labels.data > 0) | (random.random(len(rows)) < keep)))
        features.append(batch.columns.take(kept, axis=1).T)
        labels.append(batch.labels.data[kept])
        sizes.append(np.bincount(rows[kept], minlength=len(teaches))[teaches])
    if not sum(map(len, sizes)):
        return None
    data = lightgbm.Dataset(np.concatenate(features), np.concatenate(labels), group=np.concatenate(sizes))
    return Forest.from_lightgbm(lightgbm.train(_PARAMETERS, data, _TREES).dump_model())
