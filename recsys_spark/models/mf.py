"""Biased, weighted low-rank approximation of the observed ratings (Srebro and Jaakkola 2003).

    Σ_observed w_ui·(r_ui − μ − b_u − b_i − q_u·p_i)²  +  Σ_u λ_u·‖q_u‖²  +  Σ_i λ_i·‖p_i‖²  +  λ_b·‖b‖²

Ratings are in units of their standard deviation, and w is 1 unless `half_life_days` is set.
"""

from typing import ClassVar

from recsys_spark.models.base import Fitted
from recsys_spark.models.factoring.problem import RatingFactorisation, Start
from recsys_spark.models.network import Network


class MF(RatingFactorisation):
    search: ClassVar = {
        "regularisation": (1, 2, 3, 4, 6, 9),
        "frequency_scaling": (0, 0.15, 0.3, 0.5),
        "rank": (6, 14, 30, 62),
    }

    def fit(self, network: Network, start: Start = None) -> Fitted:
        return self.solve(self.problem(network, start))
