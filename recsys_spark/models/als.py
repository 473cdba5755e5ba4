"""Weighted matrix factorisation of implicit feedback (Hu, Koren and Volinsky 2008).

Σ_ui c_ui·(p_ui − x_u·y_i)² + Σ_u λ_u·‖x_u‖² + Σ_i λ_i·‖y_i‖², over all pairs
"""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from pydantic import Field

from recsys_spark import limits
from recsys_spark.blocks import Dense
from recsys_spark.models.alternating import Alternation, Side, Term
from recsys_spark.models.base import Fitted, Model
from recsys_spark.models.dot import Dot
from recsys_spark.models.losses import Confident
from recsys_spark.models.network import ITEM, USER, Network


class ALS(Model):
    search: ClassVar = {"regularisation": (1, 3, 10, 30, 100), "alpha": (1, 3, 10, 30, 100), "rank": (16, 32, 64, 128)}

    rank: int = Field(64, ge=1, le=limits.RANK)
    """The length of each vector."""
    iterations: int = Field(10, ge=1, le=1000)
    """Passes over users and items."""
    alpha: float = Field(20, ge=0, le=1e6)
    """The confidence in a pair is 1 + alpha·|strength|."""
    regularisation: float = Field(3, gt=0)
    """λ."""
    frequency_scaling: float = Field(0.6, ge=0, le=1)
    """A row's λ is multiplied by (1 + its confidence above the unobserved pairs') to this power. 0 turns it off."""
    steps: int = Field(2, ge=1, le=limits.RANK)
    """Steps of conjugate gradient for each row in each pass."""

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        def ridge(weight: np.ndarray) -> np.ndarray:
            return self.regularisation * (1 + weight) ** self.frequency_scaling

        users, items = (Side(network.nodes[name].keys, ridge, (start or {}).get(name)) for name in (USER, ITEM))
        term = Term(users, items, network.preferences, Confident(self.alpha), background=True)
        solver = Alternation([users, items], [term], self.rank, self.seed, self.steps)
        losses = solver.run(self.iterations)
        factors = {USER: solver.factors(users), ITEM: solver.factors(items)}
        return Fitted(Dot(factors[USER], factors[ITEM]), factors=factors, losses=losses)
