"""Fits the blend to held-out users, and judges it only on those that it was not fitted to."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks.parts import Part
from recsys_spark.blocks.rows import stack
from recsys_spark.blocks.sparse import best_of_rows, row_of_entries, with_values
from recsys_spark.kernels.hashing import uniform
from recsys_spark.kernels.perceptron import Perceptron, Scaler, fit_perceptron
from recsys_spark.models.features import Features
from recsys_spark.models.metrics import hits_of, ideal_gain
from recsys_spark.stages.panel import Panel

FEWEST_USERS = 200
_FOLDS = 6
_FOLD_SALT, _SCALER_SALT = 2, 3
_SCALER_USERS = 256


@dataclass
class CrossFit:
    scaler: Scaler
    network: Perceptron
    """The mean of one network for each fold of users, fitted to the other folds."""
    lists: csr_array
    """For the panel's users, each by the network that never saw them."""
    lists_without: dict[str, csr_array]
    """The same, with one relation's features shuffled among each user's candidates."""


def cross_fit(panel: Panel, features: Features) -> CrossFit | None:
    """None where some fold has nothing to learn from."""
    engine, k, everyone, relevant = panel.engine, panel.k, panel.users, panel.relevant
    folds = (uniform(panel.keys, _FOLD_SALT) * _FOLDS).astype(np.int8)

    def describe(users: np.ndarray, seen: csr_array) -> tuple[Scaler, list[str | None]]:
        columns = features.columns(users, features.pool(users, k, seen, None))
        return Scaler.of(np.stack(list(columns.values()))), [relation for relation, _ in columns]

    some = np.sort(everyone[np.argsort(uniform(panel.keys, _SCALER_SALT))[:_SCALER_USERS]])
    ((scaler, origins),) = panel.over_users(describe, [some])

    def prepare(users: np.ndarray, seen: csr_array) -> Part:
        places, pool = np.searchsorted(everyone, users), features.pool(users, k, seen, None)
        rows = np.ascontiguousarray(scaler.rows(np.stack(list(features.columns(users, pool).values()))))
        # A hit is worth what it adds to its user's nDCG, so that heavy users do not outvote the rest.
        worth = 1 / ideal_gain(np.diff(relevant.indptr)[places], k)
        targets = hits_of(pool.pairs, relevant[places]) * worth[row_of_entries(pool.pairs)]
        return engine.keep([(with_values(pool.pairs, targets), rows, folds[places])])[0]

    parts = panel.over_users(prepare)
    for part in parts:
        engine.adopt(part)

    def fit(fold: int) -> Perceptron | None:
        lists = []
        for targets, rows, own_folds in (part.get() for part in parts):
            teachers = np.flatnonzero((own_folds != fold) & (targets.sum(axis=1) > 0))
            spans = (slice(targets.indptr[user], targets.indptr[user + 1]) for user in teachers)
            lists += [(rows[span], targets.data[span]) for span in spans]
        return fit_perceptron(lists, fold) if lists else None

    networks = [network for network in engine.run(fit, _FOLDS) if network is not None]
    if len(networks) < _FOLDS:
        return None
    relations = sorted(filter(None, set(origins)))

    def rank(index: int) -> list[csr_array]:
        targets, all_rows, own_folds = parts[index].get()
        users, lists = row_of_entries(targets), np.zeros((1 + len(relations), targets.nnz), np.float32)
        for fold, network in enumerate(networks):
            own = np.flatnonzero(own_folds[users] == fold)
            rows = all_rows[own]
            lists[0, own] = network.predict(rows)
            shuffled = rows[np.argsort(users[own] + np.random.default_rng(fold).random(len(own)))]
            for scores, relation in zip(lists[1:], relations, strict=True):
                scores[own] = network.predict(np.where([origin == relation for origin in origins], shuffled, rows))
        return [best_of_rows(with_values(targets, scores), k) for scores in lists]

    lists, *without = map(stack, zip(*engine.run(rank, len(parts)), strict=True))
    return CrossFit(scaler, Perceptron.mean(networks), lists, dict(zip(relations, without, strict=True)))
