"""Multiplies by a path's whole PathSim matrix, which is never formed and never cut to a top k.

With d the diagonal of M = H·Hᵀ, PathSim is M_ij · 2/(d_i + d_j). That factor is a smooth function of ln d_i − ln d_j,
so a few numbers φ_i per object give φ_i·φ_j ≈ 2/(d_i + d_j), and then S·V = Σ_t diag(φ_t)·H·Hᵀ·diag(φ_t)·V.
The cost follows the edges, however many objects share a category.
"""

from dataclasses import dataclass

import numpy as np

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import inverse
from recsys_spark.models.paths.factors import chain_of
from recsys_spark.models.paths.language import Path
from recsys_spark.models.paths.planner import Planner

_GRID = 32
_TOLERANCE = 1e-3
"""About the largest error in a similarity."""


@dataclass
class Diffusion:
    steps: list[Sparse]
    features: Dense
    """φ."""

    @classmethod
    def along(cls, planner: Planner, round_trip: Path) -> "Diffusion":
        chain = chain_of(round_trip)
        diagonal = planner.squares(chain[: len(chain) // 2])
        lows, highs = zip(*diagonal.collect(lambda d: (d[d > 0].min(initial=np.inf), d.max(initial=0))), strict=True)
        grid = np.geomspace(float(min(lows)), float(max(highs)), _GRID) if max(highs) else np.ones(1)
        # Nyström's method.
        values, vectors = np.linalg.eigh(_closeness(grid, grid))
        kept = values > _TOLERANCE * len(grid) / 4
        basis = vectors[:, kept] / np.sqrt(values[kept])
        features = diagonal.map(lambda d: (_closeness(d, grid) @ basis * inverse(d, 0.5)[:, None]).astype(np.float32))
        return cls([planner.factors[factor] for factor in chain], features)

    def times(self, vectors: Dense) -> Dense:
        def spread(v: np.ndarray, phi: np.ndarray) -> np.ndarray:
            return (phi[:, :, None] * v[:, None, :]).reshape(len(v), phi.shape[1] * v.shape[1])

        def gather(wide: np.ndarray, phi: np.ndarray) -> np.ndarray:
            return np.einsum("it,itr->ir", phi, wide.reshape(*phi.shape, wide.shape[1] // phi.shape[1]))

        wide = vectors.map(spread, self.features)
        for step in reversed(self.steps):
            wide = step.times(wide)
        return wide.map(gather, self.features)


def _closeness(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """√(a·b) · 2/(a + b) for each pair, which lies between 0 and 1."""
    return 2 * np.sqrt(a[:, None] * b) / (a[:, None] + b)
