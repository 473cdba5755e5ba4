"""A small network that ranks a list of candidates: score(x) = w·x + v·max(0, W·x + b).

It minimises the cross-entropy between a list's hits and the softmax of its scores (ListNet, Cao et al. 2007), by Adam.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

HIDDEN = 32
_LISTS_PER_STEP = 64
_PASSES, _FEWEST_STEPS, _MOST_STEPS = 10, 250, 1200
_RATE = 0.01
_PRIOR = 8
"""The penalty on the weights, in lists: it matters less the more lists there are."""
_FEW_LISTS, _PRIORS_FOR_FEW = 2000, (3, 12, 50)
"""With so few, a fit depends on its start and its penalty, and the mean of several is steadier."""
_TILE = 4096


@dataclass
class Scaler:
    """Tames heavy tails with a signed logarithm, then standardises. A feature's unit makes no difference."""

    units: np.ndarray
    means: np.ndarray
    spreads: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray) -> "Scaler":
        """`columns` is features × examples."""
        units = np.array([[np.median(abs(row[row != 0])) if row.any() else 1] for row in columns], np.float32)
        tamed = _tamed(columns / units)
        spreads = tamed.std(axis=1, keepdims=True)
        # A feature that never varied has taught nothing, and must count for nothing if it varies later.
        return cls(units, tamed.mean(axis=1, keepdims=True), np.where(spreads > 1e-4, spreads, np.float32(np.inf)))

    def rows(self, columns: np.ndarray) -> np.ndarray:
        """Examples × features."""
        return ((_tamed(columns / self.units) - self.means) / self.spreads).T


def _tamed(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.log(1 + abs(values)), values)


@dataclass
class Perceptron:
    inner: np.ndarray
    biases: np.ndarray
    outer: np.ndarray
    direct: np.ndarray

    @classmethod
    def mean(cls, members: Sequence["Perceptron"]) -> "Perceptron":
        """One wider network, whose score is the mean of theirs."""
        inner, biases, outer, direct = zip(*(member.weights for member in members), strict=True)
        return cls(np.hstack(inner), np.hstack(biases), np.hstack(outer) / len(members), np.mean(direct, axis=0))

    @property
    def weights(self) -> tuple[np.ndarray, ...]:
        return self.inner, self.biases, self.outer, self.direct

    def predict(self, rows: np.ndarray) -> np.ndarray:
        scores = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), _TILE):
            scores[start : start + _TILE] = self._forward(rows[start : start + _TILE])[0]
        return scores

    def gradients(self, rows: np.ndarray, targets: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Of −Σ target·log softmax(score), as a mean over lists of the given sizes."""
        scores, hidden = self._forward(rows)
        starts = np.cumsum(sizes) - sizes
        odds = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes))
        expected = odds * np.repeat(np.add.reduceat(targets, starts) / np.add.reduceat(odds, starts), sizes)
        errors = (expected - targets) / len(sizes)
        active = (hidden > 0) * errors[:, None]
        return rows.T @ active * self.outer, active.sum(axis=0) * self.outer, errors @ hidden, errors @ rows

    def _forward(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden = rows @ self.inner
        hidden += self.biases
        np.maximum(hidden, 0, out=hidden)
        return hidden @ self.outer + rows @ self.direct, hidden


def fit_perceptron(lists: Sequence[tuple[np.ndarray, np.ndarray]], seed: int) -> Perceptron:
    """Each list is (scaled rows, targets), and has a positive target."""
    priors = _PRIORS_FOR_FEW if len(lists) < _FEW_LISTS else (_PRIOR,)
    return Perceptron.mean([_fit(lists, prior, (seed, place)) for place, prior in enumerate(priors)])


def _fit(lists: Sequence[tuple[np.ndarray, np.ndarray]], prior: float, seed: tuple[int, int]) -> Perceptron:
    random, features = np.random.default_rng(seed), lists[0][0].shape[1]
    inner = random.normal(scale=features**-0.5, size=(features, HIDDEN)).astype(np.float32)
    network = Perceptron(inner, *(np.zeros(size, np.float32) for size in (HIDDEN, HIDDEN, features)))
    momenta, energies = ([np.zeros_like(weight) for weight in network.weights] for _ in range(2))
    steps = min(max(_FEWEST_STEPS, _PASSES * len(lists) // _LISTS_PER_STEP), _MOST_STEPS)
    draws = np.concatenate([random.permutation(len(lists)) for _ in range(steps * _LISTS_PER_STEP // len(lists) + 1)])
    for step, drawn in enumerate(draws[: steps * _LISTS_PER_STEP].reshape(steps, -1), start=1):
        rows, targets = zip(*(lists[index] for index in drawn), strict=True)
        gradients = network.gradients(np.concatenate(rows), np.concatenate(targets), np.array(list(map(len, rows))))
        rate = _RATE * (1 - step / (steps + 1))
        for weight, gradient, momentum, energy in zip(network.weights, gradients, momenta, energies, strict=True):
            slope = gradient + prior / len(lists) * weight
            momentum += 0.1 * (slope - momentum)
            energy += 0.01 * (slope**2 - energy)
            weight -= rate * momentum / (1 - 0.9**step) / (np.sqrt(energy / (1 - 0.99**step)) + 1e-8)
    return network
