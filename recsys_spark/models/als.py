"""Weighted matrix factorisation of implicit feedback (Hu, Koren and Volinsky 2008).

    Σ_ui c_ui·(p_ui − x_u·y_i)²  +  Σ_u λ_u·‖x_u‖²  +  Σ_i λ_i·‖y_i‖²

The sum is over all pairs. c = 1 + α·|strength|, and p is 1 for an event or rating that is not a dislike.
"""

from typing import ClassVar

from recsys_spark.models.base import Fitted
from recsys_spark.models.factoring.problem import Factorisation, Start
from recsys_spark.models.network import Network


class ALS(Factorisation):
    search: ClassVar = {
        "regularisation": (0.5, 1, 2, 4, 6, 9),
        "alpha": (3, 6, 12, 25, 50),
        "rank": (16, 32, 64, 128),
    }

    def fit(self, network: Network, start: Start = None) -> Fitted:
        return self.solve(self.implicit_problem(network, start))
