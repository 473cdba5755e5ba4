"""Matrix factorisation in which a user resembles those they trust (Jamali and Ester 2010).

    `mf`'s objective  +  β·Σ_u ‖q_u − Σ_v S_uv·q_v‖²

S is the trust matrix with each row scaled to sum to 1. The sum leaves out users who trust nobody.
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import block_sums, normalised
from recsys_spark.errors import InputError
from recsys_spark.kernels.gather import times_dense
from recsys_spark.models.base import Fitted, Schema
from recsys_spark.models.factoring.problem import RatingFactorisation, Start
from recsys_spark.models.factoring.terms import Prior, Pull
from recsys_spark.models.network import TRUST, USER, Network


class SocialMF(RatingFactorisation):
    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {
        "social_weight": (2, 5, 12, 30, 75),
        "regularisation": (1, 2, 3, 4, 6, 9),
    }
    implicit_defaults: ClassVar = {**RatingFactorisation.implicit_defaults, "social_weight": 30}

    social_weight: float = Field(5, ge=0, le=1e9)
    """β. At 0, trust is ignored."""

    def check(self, schema: Schema) -> None:
        if TRUST not in schema.relations:
            raise InputError("this kind needs a [trust] input")

    def fit(self, network: Network, start: Start = None) -> Fitted:
        problem = self.problem(network, start)
        if network.trust is not None and self.social_weight:
            problem.sides[USER].priors.append(social_prior(normalised(network.trust), self.social_weight))
        return self.solve(problem)


def social_prior(trust: Sparse, weight: float) -> Prior:
    """β·‖E‖², with E = Q − S·Q on the rows that trust somebody. Half its gradient is β·(E − Sᵀ·E).

    All rows move at once, each against a curvature of β·D with D = [trusts somebody] + Σ_followers S_wu.
    The true Hessian is at most 2·D, which is just what it takes for such a step never to raise the objective.
    """
    followers = trust.T

    def prior(vectors: Dense) -> Callable[[int, np.ndarray], Pull]:
        def deviation(block: csr_array, own: np.ndarray) -> np.ndarray:
            return own * (np.diff(block.indptr) > 0)[:, None] - times_dense(*vectors.touched(block))

        deviations = trust.map(deviation, vectors)

        def pull(index: int, q: np.ndarray) -> Pull:
            rank = q.shape[1]
            own = deviations.block(index)[:, :rank]
            pattern, theirs = deviations.touched(followers.block(index))
            gradient = own - times_dense(pattern, theirs)[:, :rank]
            curvature = ((np.diff(trust.block(index).indptr) > 0) + block_sums(pattern)).astype(np.float32)
            toward = curvature[:, None] * q - gradient
            return Pull(weight * curvature, weight * toward, weight * float(np.einsum("ij,ij->", own, own)))

        return pull

    return prior
