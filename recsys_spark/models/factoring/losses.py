"""How a relation's entries x are compared with their scores θ, each reduced to the row solver's w·θ² − 2·t·θ."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.special import expit, logit, xlogy

_LARGEST_EXPONENT, _RAREST = 30, 1e-3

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
class Bregman(ABC):
    """A loss in η = offset + unit·θ, scaled so that its curvature at θ = 0 is that of `Squared`."""

    offset: float
    unit: float

    @classmethod
    def around(cls, mean: float, spread: float) -> Self:
        """The loss under which θ = 0 predicts the mean, and θ = 1 about one spread more."""
        offset = cls.link(mean)
        return cls(offset, spread / cls._variance(offset))

    def __call__(self, x: np.ndarray, scale: np.ndarray | np.float32, scores: Scores) -> Quadratic:
        """A damped Newton step, as weighted least squares."""
        theta = scores().astype(np.float64)
        eta = self.offset + self.unit * theta
        prediction, scaled = self.predict(eta), scale / np.float64(self._variance(self.offset))
        weights = (scaled * self._curvature(x, eta, prediction)).astype(np.float32)
        targets = (weights * theta - scaled * (prediction - x) / self.unit).astype(np.float32)
        value = 2 * scaled * self._divergence(x, eta, prediction) / self.unit**2
        return Quadratic(weights, targets, float((value - (weights * theta - 2 * targets) * theta).sum()))

    @staticmethod
    @abstractmethod
    def _variance(eta: float) -> float:
        """The slope of `predict`."""

    @staticmethod
    @abstractmethod
    def link(mean: float) -> float: ...

    @staticmethod
    @abstractmethod
    def predict(eta: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _divergence(self, x: np.ndarray, eta: np.ndarray, prediction: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _curvature(self, x: np.ndarray, eta: np.ndarray, prediction: np.ndarray) -> np.ndarray: ...


class Logistic(Bregman):
    """ln(1 + exp η) − x·η, for x in [0, 1]."""

    @staticmethod
    def link(mean: float) -> float:
        return float(logit(np.clip(mean, _RAREST, 1 - _RAREST)))

    @staticmethod
    def predict(eta: np.ndarray) -> np.ndarray:
        return expit(eta)

    @staticmethod
    def _variance(eta: float) -> float:
        return float(expit(eta) * expit(-eta))

    def _divergence(self, x: np.ndarray, eta: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, eta) - x * eta

    def _curvature(self, x: np.ndarray, eta: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """Jaakkola and Jordan's is σ′ at 0 and above it elsewhere: just enough damping never to overshoot."""
        size = np.maximum(np.abs(eta), 1e-4)
        return np.tanh(size / 2) / (2 * size)


class Poisson(Bregman):
    """exp η − x·η + x·ln x − x, for x ≥ 0."""

    @staticmethod
    def link(mean: float) -> float:
        return float(np.log(max(mean, _RAREST)))

    @staticmethod
    def predict(eta: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(eta, _LARGEST_EXPONENT))

    @staticmethod
    def _variance(eta: float) -> float:
        return float(np.exp(eta))

    def _divergence(self, x: np.ndarray, eta: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return prediction - x * eta + xlogy(x, x) - x

    def _curvature(self, x: np.ndarray, eta: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """The largest on the way from the prediction to x, and a floor, so that no rate can shoot up unseen."""
        return np.maximum(np.maximum(prediction, x), np.exp(self.offset))


BREGMAN: dict[str, type[Bregman]] = {"logistic": Logistic, "poisson": Poisson}
