"""SemRec's path weights: how to mix the paths' corrections to the biases, for everyone and for each user."""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import softmax

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import block_sums, inverse, row_sums

_EVEN_PULL = 1.0
"""Draws the unified weights together, as a few squared errors would. It settles what the data leaves open."""
_STEPS = 15


def mixed(corrections: np.ndarray, evidence: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean over the paths that have evidence, or 0. All are pairs × paths."""
    return (corrections * weights).sum(axis=1) * inverse((evidence * weights).sum(axis=1))


def unified_weights(
    corrections: np.ndarray, evidence: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, list[float]]:
    """The w > 0 with Σw = 1 whose mix best fits the errors of the biases, and the loss after each iteration."""
    losses: list[float] = []

    def objective(logits: np.ndarray) -> tuple[float, np.ndarray]:
        w = softmax(logits)
        total = np.maximum(evidence @ w, 1e-300)
        mix = corrections @ w / total
        slope = 2 * (mix - errors) / total
        gradient = w * (slope @ corrections - (slope * mix) @ evidence)
        return ((mix - errors) ** 2).sum() + _EVEN_PULL / 2 * logits @ logits, gradient + _EVEN_PULL * logits

    found = minimize(
        objective,
        np.zeros(corrections.shape[1]),
        jac=True,
        method="L-BFGS-B",
        tol=1e-12,
        callback=lambda intermediate_result: losses.append(float(intermediate_result.fun)),
    )
    return softmax(found.x).astype(np.float32), losses


def personal_weights(
    moments: Dense, unified: np.ndarray, anchor: float, similar: Sparse, smoothing: float, steps: int = _STEPS
) -> Dense:
    """Minimise Σ_u ‖e_u − F_u·w_u‖² + λ₀·‖W − w‖² + λ₁·‖W − S̄·W‖² over rows of W that are ≥ 0 and sum to 1.

    `moments` holds each user's [FᵀF | Fᵀe], λ₀ is the `anchor` and λ₁ the `smoothing`. S̄ is `similar`, whose rows
    sum to 1; a user with an empty row is left out of that term. Each step of projected gradient descent is short
    enough that all users can move at once.
    """
    weights = moments.map(lambda block: np.tile(unified, (len(block), 1)))
    followers = row_sums(similar.T) if smoothing else None

    def descend(w: np.ndarray, moment: np.ndarray, *social: np.ndarray) -> np.ndarray:
        gram, target = moment[:, :, :-1], moment[:, :, -1]
        gradient = np.einsum("upq,uq->up", gram, w) - target + anchor * (w - unified)
        curvature = np.einsum("upp->u", gram) + anchor
        if social:
            gaps, passed_on, followed = social
            gradient, curvature = gradient + smoothing * (gaps - passed_on), curvature + 2 * smoothing * (1 + followed)
        return _onto_simplex(w - gradient / curvature[:, None])

    for _ in range(steps):
        if followers is None:
            weights = weights.map(descend, moments)
        else:
            gaps = _gaps(weights, similar)
            weights = weights.map(descend, moments, gaps, similar.T.times(gaps), followers)
    return weights


def _gaps(weights: Dense, similar: Sparse) -> Dense:
    """W − S̄·W."""

    def gap(block: csr_array, own: np.ndarray) -> np.ndarray:
        pattern, others = weights.touched(block)
        return block_sums(block)[:, None] * own - pattern @ others

    return similar.map(gap, weights)


def _onto_simplex(rows: np.ndarray) -> np.ndarray:
    thresholds = (np.cumsum(-np.sort(-rows), axis=1) - 1) / np.arange(1, rows.shape[1] + 1)
    return np.maximum(rows - thresholds.max(axis=1, keepdims=True), 0).astype(np.float32)
