"""How good lists are, user by user. The formulas are in docs/evaluation.md."""

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks.sparse import ranks_of, row_of_entries, values_at, with_values


def hits_of(ranked: csr_array, relevant: csr_array) -> np.ndarray:
    return values_at(relevant, row_of_entries(ranked), ranked.indices) > 0


def ideal_gain(wanted: np.ndarray, k: int) -> np.ndarray:
    return np.cumsum(1 / np.log2(np.arange(k) + 2))[np.minimum(wanted, k).astype(int) - 1]


def list_metrics(ranked: csr_array, relevant: csr_array, k: int) -> dict[str, np.ndarray]:
    """Every row of `relevant` has an entry. A user with no list scores zero."""
    hit = np.zeros((ranked.shape[0], k))
    hit[row_of_entries(ranked), ranks_of(ranked) - 1] = hits_of(ranked, relevant)
    wanted, rank = np.diff(relevant.indptr), np.arange(1, k + 1)
    return {
        "ndcg": hit @ (1 / np.log2(rank + 1)) / ideal_gain(wanted, k),
        "recall": hit.sum(axis=1) / wanted,
        "precision": hit.mean(axis=1),
        "map": (hit * hit.cumsum(axis=1) / rank).sum(axis=1) / np.minimum(wanted, k),
        "mrr": (hit / rank).max(axis=1),
    }


def category_metrics(ranked: csr_array, relevant: csr_array, k: int, categories: csr_array) -> dict[str, csr_array]:
    """Categories × users, for each user who wants an item of the category, counting only such items as relevant."""
    hits = hits_of(ranked, relevant)
    wanted = (relevant @ categories).T.tocsr()

    def per_category(values: np.ndarray) -> np.ndarray:
        return values_at(with_values(ranked, values) @ categories, wanted.indices, row_of_entries(wanted))

    return {
        "ndcg": with_values(wanted, per_category(hits / np.log2(ranks_of(ranked) + 1)) / ideal_gain(wanted.data, k)),
        "recall": with_values(wanted, per_category(hits) / wanted.data),
    }


def mean_and_error(values: np.ndarray) -> tuple[float, float | None]:
    error = float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return float(values.mean()), error
