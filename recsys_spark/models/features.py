"""The blend's view of a batch of users: candidates pooled from every ranker, and what each says of them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense
from recsys_spark.blocks.sparse import ranks_of, row_of_entries, with_values
from recsys_spark.models.base import Ranker
from recsys_spark.models.network import LIKED, Network
from recsys_spark.models.signals import Signal

_MODEL_DEPTH, _SIGNAL_DEPTH = 60, 25
_RECENT_DAYS = (7, 30, 120, 480)


@dataclass
class Pool:
    pairs: csr_array
    """Users × items, with sorted rows."""
    ranks: np.ndarray
    """Proposers × pairs: the pair's rank with each, or infinity."""
    proposers: dict[tuple[str, str], Ranker]
    """Prepared for these users."""


@dataclass
class Features:
    models: dict[str, Ranker]
    signals: dict[str, Signal]
    users: Dense
    items: Dense
    """A row of plain facts about each."""

    @classmethod
    def of(cls, network: Network, models: dict[str, Ranker], signals: dict[str, Signal]) -> "Features":
        history, trust = network.preferences, network.trust
        ages = [] if network.ages is None else [network.ages]
        items = history.T.map(_facts, *(matrix.T for matrix in ages))

        def user_facts(feedback: csr_array, *ages: csr_array) -> np.ndarray:
            # Whether a user tends to hits or to the long tail.
            pattern, known = items.touched(feedback)
            fame = with_values(pattern, np.ones(pattern.nnz)) @ np.log1p(known[:, 0]) / _degrees(feedback).clip(1)
            return np.column_stack([_facts(feedback, *ages), fame])

        users = history.map(user_facts, *ages)
        if trust is not None:
            users = users.map(lambda facts, *edges: np.column_stack([facts, *map(_degrees, edges)]), trust, trust.T)
        return cls(models, signals, users, items)

    @property
    def proposers(self) -> dict[tuple[str, str], Ranker]:
        models = {("model", name): ranker for name, ranker in self.models.items()}
        return models | {("signal", name): signal.ranker for name, signal in self.signals.items() if signal.proposes}

    def pool(self, users: np.ndarray, k: int, seen: csr_array, allowed: np.ndarray | None) -> Pool:
        proposers = {key: ranker.prepared(users) for key, ranker in self.proposers.items()}
        tops = [
            ranker.top(users, max(2 * k, _MODEL_DEPTH) if kind == "model" else _SIGNAL_DEPTH, seen, allowed)
            for (kind, _), ranker in proposers.items()
        ]
        keys = [row_of_entries(top).astype(np.int64) << 32 | top.indices for top in tops]
        distinct, places = np.unique(np.concatenate(keys), return_inverse=True)
        ranks = np.full((len(tops), len(distinct)), np.inf, np.float32)
        for row, top, own in zip(ranks, tops, np.split(places, np.cumsum([top.nnz for top in tops])), strict=False):
            row[own] = ranks_of(top)
        starts = np.searchsorted(distinct >> 32, np.arange(len(users) + 1)).astype(np.int32)
        pairs = csr_array((np.ones(len(distinct), np.float32), distinct.astype(np.int32), starts), shape=seen.shape)
        return Pool(pairs, ranks, proposers)

    def columns(self, users: np.ndarray, pool: Pool) -> dict[tuple[str | None, str], np.ndarray]:
        """Each feature's value for each pair, by (the relation that it comes from, its name)."""
        pairs, closeness = pool.pairs, dict(zip(self.proposers, 1 / (pool.ranks + 5), strict=True))
        rows = row_of_entries(pairs)
        found: dict[tuple[str | None, str], np.ndarray] = {}
        raw = {name: pool.proposers["model", name].score(users, pairs) for name in self.models}
        standard = {name: _standardised(scores, pairs) for name, scores in raw.items()}
        found |= {(None, f"raw {name}"): scores for name, scores in raw.items()}
        found[None, "mean score"] = np.mean(list(standard.values()), axis=0)
        found[None, "mean rank"] = np.mean([closeness["model", name] for name in self.models], axis=0)
        for name in self.models:
            found[None, f"score of {name}"], found[None, f"rank in {name}"] = standard[name], closeness["model", name]
        for name, signal in self.signals.items():
            scores = pool.proposers.get(("signal", name), signal.ranker).score(users, pairs)
            found[signal.relation, f"{name} score"] = scores
            found[signal.relation, f"{name} lead"] = _standardised(scores, pairs)
        pattern, items = self.items.touched(pairs)
        for side, facts, places in (("user", self.users.take(users), rows), ("item", items, pattern.indices)):
            found |= {(None, f"{side} {index}"): column.take(places) for index, column in enumerate(facts.T)}
        return {key: values.astype(np.float32, copy=False) for key, values in found.items()}


def _standardised(scores: np.ndarray, pairs: csr_array) -> np.ndarray:
    counts = np.diff(pairs.indptr)

    def means(values: np.ndarray) -> np.ndarray:
        return np.repeat(with_values(pairs, values).sum(axis=1) / np.maximum(counts, 1), counts).astype(np.float32)

    centred = scores - means(scores)
    spread = np.sqrt(means(centred * centred))
    return np.divide(centred, spread, out=np.zeros_like(centred), where=spread > 0)


def _degrees(block: csr_array) -> np.ndarray:
    return np.diff(block.indptr).astype(np.float32)


def _facts(feedback: csr_array, ages: csr_array | None = None) -> np.ndarray:
    """How much feedback each row has, how warm it is and, where there are times, how recent."""

    def total(values: np.ndarray) -> np.ndarray:
        return with_values(feedback, values).sum(axis=1)

    count = _degrees(feedback)
    facts = [count, (total(feedback.data >= LIKED) + 2) / (count + 3), (total(feedback.data < 0) + 0.5) / (count + 4)]
    if ages is not None:
        recent = [total(0.5 ** (ages.data / days)) for days in _RECENT_DAYS]
        facts += [*recent, *(weight / (count + 1) for weight in recent)]
    return np.column_stack(facts).astype(np.float32)
