"""Neighbourhood models."""

from collections.abc import Mapping

from pydantic import Field, NonNegativeFloat

from recsys_spark import limits
from recsys_spark.blocks import Dense
from recsys_spark.models.base import Fitted, Model
from recsys_spark.models.measures import Overlap, nearest_rows
from recsys_spark.models.network import Network
from recsys_spark.models.product import Product


class ItemKNN(Model):
    measure: Overlap = "cosine"
    """How alike two items are."""
    k: int = Field(200, ge=1, le=limits.K)
    """Neighbours kept for each."""
    shrinkage: NonNegativeFloat = 20
    """Added to the measure's denominator, so that a small overlap counts for less."""

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        positive = network.positive
        similar = nearest_rows(positive.T, positive, self.measure, self.k, self.shrinkage)
        return Fitted(Product(positive, similar, through_items=True))
