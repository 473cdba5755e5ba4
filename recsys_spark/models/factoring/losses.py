"""How a relation's entries x are compared with their scores θ, each reduced to the row solver's w·θ² − 2·t·θ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit, xlogy

_LARGEST_EXPONENT = 30

Scores = Callable[[], np.ndarray]
"""θ for each entry. Only the losses that are not quadratic pay for it."""


class Quadratic(NamedTuple):
    weights: np.ndarray
    targets: np.ndarray
    constant: float
    """What the loss is above Σ (w·θ² − 2·t·θ), at the present θ."""


class Loss(Protocol):
    def __call__(self, x: np.ndarray, scale: np.ndarray | np.float32, scores: Scores) -> Quadratic:
        """`scale` multiplies the loss of each entry, or of all."""


@dataclass(frozen=True)
class Squared:
    """((x − offset) / unit − θ)²"""

    offset: float = 0.0
    unit: float = 1.0

    def __call__(self, x: np.ndarray, scale: np.ndarray | np.float32, scores: Scores) -> Quadratic:
        centred = (x - np.float32(self.offset)) / np.float32(self.unit)
        targets = scale * centred
        return Quadratic(np.full(len(x), scale, np.float32), targets, float((targets * centred).sum()))


@dataclass(frozen=True)
class Confident:
    """c·(p − θ)² − θ², with c = 1 + α·|x| and p = [x > 0]. The term's background puts θ² back, for all pairs."""

    alpha: float

    def __call__(self, x: np.ndarray, scale: np.ndarray | np.float32, scores: Scores) -> Quadratic:
        weights = np.abs(x)
        weights *= scale * np.float32(self.alpha)
        targets = weights + scale
        targets *= x > 0
        return Quadratic(weights, targets, float(targets.sum()))


@dataclass(frozen=True)
class Logistic:
    """2·(ln(1 + exp η) − x·η), with η = offset + θ, for x in [0, 1]."""

    offset: float = 0.0

    def __call__(self, x: np.ndarray, scale: np.ndarray | np.float32, scores: Scores) -> Quadratic:
        theta = scores().astype(np.float64)
        eta = self.offset + theta
        # Jaakkola and Jordan's curvature is σ′ at 0 and above it elsewhere: just enough damping never to overshoot.
        size = np.maximum(np.abs(eta), 1e-4)
        return _newton(theta, scale, np.logaddexp(0, eta) - x * eta, expit(eta) - x, np.tanh(size / 2) / (2 * size))


@dataclass(frozen=True)
class Poisson:
    """2·(exp η − x·η + x·ln x − x), with η = offset + θ, for x ≥ 0."""

    offset: float = 0.0

    def __call__(self, x: np.ndarray, scale: np.ndarray | np.float32, scores: Scores) -> Quadratic:
        theta = scores().astype(np.float64)
        eta = self.offset + theta
        rate = np.exp(np.minimum(eta, _LARGEST_EXPONENT))
        # The curvature is the largest on the way from the rate to x, so no entry asks θ to move by more than 1.
        return _newton(theta, scale, rate - x * eta + xlogy(x, x) - x, rate - x, np.maximum(rate, x))


def _newton(
    theta: np.ndarray, scale: np.ndarray | np.float32, value: np.ndarray, slope: np.ndarray, curvature: np.ndarray
) -> Quadratic:
    """Twice the Bregman loss, which for the identity link is the squared error."""
    weights = (scale * curvature).astype(np.float32)
    targets = (weights * theta - scale * slope).astype(np.float32)
    return Quadratic(weights, targets, float((2 * scale * value - (weights * theta - 2 * targets) * theta).sum()))
