"""Fits the blend to held-out users, and judges it only on those that it was not fitted to."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks.parts import Part
from recsys_spark.blocks.rows import stack
from recsys_spark.blocks.sparse import best_of_rows, row_of_entries, with_values
from recsys_spark.kernels.forest import Forest
from recsys_spark.kernels.hashing import uniform
from recsys_spark.models.blend import FOLDS, Examples, fit_forest
from recsys_spark.models.features import Features
from recsys_spark.models.metrics import hits_of
from recsys_spark.stages.panel import Panel

FEWEST_USERS = 200
_FOLD_SALT = 2
_TRAINING_ROWS = 300_000
"""For each forest. Past this, misses are sampled."""


@dataclass
class CrossFit:
    forests: list[Forest]
    """One for each fold, fitted to the users of the others. The published blend is their mean."""
    lists: csr_array
    """For the panel's users, each by the forest that never saw them."""
    lists_without: dict[str, csr_array]
    """The same, with one relation's features shuffled among each user's candidates."""


def cross_fit(panel: Panel, features: Features) -> CrossFit | None:
    engine, k, everyone, relevant = panel.engine, panel.k, panel.users, panel.relevant
    folds = (uniform(panel.keys, _FOLD_SALT) * FOLDS).astype(np.int8)

    def prepare(users: np.ndarray, seen: csr_array) -> tuple[Part, list[str | None], int]:
        places, pool = np.searchsorted(everyone, users), features.pool(users, k, seen, None)
        columns = features.columns(users, pool)
        labels = with_values(pool.pairs, hits_of(pool.pairs, relevant[places]))
        (part,) = engine.keep([(labels, np.stack(list(columns.values()), dtype=np.float32), folds[places])])
        return part, [relation for relation, _ in columns], int(np.diff(labels.indptr) @ (labels.sum(axis=1) > 0))

    parts, (origins, *_), teaching = zip(*panel.over_users(prepare), strict=True)
    for part in parts:
        engine.adopt(part)
    keep = _TRAINING_ROWS / max(1, sum(teaching) * (FOLDS - 1) / FOLDS)
    fitted = engine.run(lambda fold: fit_forest([Examples(*part.get()) for part in parts], fold, keep), FOLDS)
    forests = [forest for forest in fitted if forest is not None]
    if len(forests) < FOLDS:
        return None
    relations = sorted(filter(None, set(origins)))

    def rank(index: int) -> list[csr_array]:
        batch = Examples(*parts[index].get())
        rows, lists = row_of_entries(batch.labels), np.zeros((1 + len(relations), batch.labels.nnz), np.float32)
        for fold, forest in enumerate(forests):
            own = np.flatnonzero(batch.folds[rows] == fold)
            columns = batch.columns.take(own, axis=1)
            lists[0, own] = forest.predict(columns)
            shuffle = np.argsort(rows[own] + np.random.default_rng(fold).random(len(own)))
            for scores, relation in zip(lists[1:], relations, strict=True):
                blurred, hidden = columns.copy(), np.equal(origins, relation)
                blurred[hidden] = columns[hidden].take(shuffle, axis=1)
                scores[own] = forest.predict(blurred)
        return [best_of_rows(with_values(batch.labels, scores), k) for scores in lists]

    lists, *without = map(stack, zip(*engine.run(rank, len(parts)), strict=True))
    return CrossFit(forests, lists, dict(zip(relations, without, strict=True)))
