"""Small networks with a known structure."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tests.networks import network_of


def masked(values, kept):
    """Zeros among the kept values stay entries."""
    rows, columns = np.nonzero(kept)
    return csr_array((values[rows, columns], (rows.astype(np.int32), columns.astype(np.int32))), shape=values.shape)


def all_scores(scorer, shape):
    pairs = masked(np.ones(shape), np.ones(shape, bool))
    return scorer.score(np.arange(shape[0]), pairs).reshape(shape)


def random_ratings(seed=0, shape=(40, 30), density=0.4):
    random = np.random.default_rng(seed)
    signal = random.normal(size=(shape[0], 2)) @ random.normal(size=(2, shape[1]))
    return masked(np.round(3 + signal + random.normal(size=shape) / 2).clip(1, 5), random.random(shape) < density)


def random_edges(seed, shape, density=0.15):
    edges = (np.random.default_rng(seed).random(shape) < density).astype(float)
    if shape[0] == shape[1]:
        np.fill_diagonal(edges, 0)
    return edges


@dataclass
class Society:
    """Users who share tastes with the groups that they trust. Half of them have hardly rated."""

    truth: np.ndarray
    known: np.ndarray
    trust: np.ndarray
    categories: np.ndarray
    sparse: np.ndarray

    @classmethod
    def of(cls, *, by_category, few=2, users=400, items=160, kinds=4, groups=5):
        """With `by_category`, a user has a different group in each of two categories, and friends rate in only one."""
        random = np.random.default_rng(0)
        category = np.arange(items) % kinds
        group = random.integers(groups, size=(users, kinds if by_category else 1)) * np.ones(kinds, int)
        tastes = random.normal(size=(groups, items))
        truth = 3 + tastes[group[:, category], np.arange(items)]
        sparse = np.arange(users) % 2 == 0
        # Each active user is an expert in one category, or in all.
        rates = np.eye(kinds, dtype=bool)[np.arange(users) // 2 % kinds] | sparse[:, None] | (not by_category)
        known = random.random(truth.shape) < np.where(sparse, few / items, 0.8 if by_category else 0.3)[:, None]
        trust = np.zeros((users, users))
        for user, kind in np.ndindex(users, kinds):
            peers = np.flatnonzero(~sparse & rates[:, kind] & (group[:, kind] == group[user, kind]))
            trust[user, random.choice(peers, 2)] = rates[user, kind]
        np.fill_diagonal(trust, 0)
        return cls(truth, known & rates[:, category], trust, np.eye(kinds)[category], sparse)

    def network(self, engine, shuffled=False, events=False):
        random = np.random.default_rng(1)
        order = random.permutation(len(self.trust)) if shuffled else np.arange(len(self.trust))
        edges = {"trust": self.trust[order][:, order], "category": ("item", "category", self.categories)}
        if events:
            return network_of(engine, 1.0 * (self.known & (self.truth > 3.3)), **edges)
        noisy = self.truth + 0.3 * random.normal(size=self.truth.shape)
        return network_of(engine, ratings=masked(noisy, self.known), **edges)

    def error(self, fitted):
        """RMSE on what the sparse users have not rated."""
        errors = all_scores(fitted.predictor, self.truth.shape) - self.truth
        return np.sqrt(np.mean(errors[self.sparse[:, None] & ~self.known] ** 2))

    def precision(self, fitted):
        """The share of the sparse users' top 10 that they would like."""
        users = np.flatnonzero(self.sparse)
        top = fitted.ranker.top(users, 10, csr_array(self.known[users]), None).tocoo()
        return (self.truth[users[top.row], top.col] > 3.3).sum() / (10 * len(users))
