"""RP3beta (Paudel et al. 2016): a three-step walk, user to item to user to item, that discounts popular ends."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field, PositiveInt

from recsys_spark import limits
from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import inverse, normalised, row_sums, scaled, top_product
from recsys_spark.kernels.sparse_top import Divisor
from recsys_spark.models.base import Fitted, Model
from recsys_spark.models.knn import co_visits, without_hubs
from recsys_spark.models.network import ITEM, Network
from recsys_spark.models.product import Product


def item_walks(by_item: Sparse, by_user: Sparse, alpha: float, beta: float, k: int) -> Sparse:
    """The k largest of W_ij = Σ_u (P_iu·P_uj)^α / popularity(j)^β in each row, with P the chance of each step."""
    discount = row_sums(by_item).map(lambda popularity: popularity**beta)
    # Each user's divisor goes with the first step, which leaves the second as ones or whole numbers: they are faster.
    to_users = scaled(normalised(by_item, alpha), columns=row_sums(by_user).map(lambda sums: inverse(sums, alpha)))
    to_items = by_user.revalued(lambda values: values**alpha)
    return top_product(to_users, to_items, k, lambda _: Divisor(1, discount.whole(), 0), diagonal=False)


class RP3beta(Model):
    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {
        "beta": (0, 0.1, 0.2, 0.35, 0.5, 0.7),
        "alpha": (0.3, 0.5, 0.7, 1.0),
        "binary": (False, True),
        "k": (50, 100, 200, 500),
    }

    alpha: float = Field(0.5, gt=0, le=2)
    """The power of each step's probability. At 1 this is a true random walk; lower, busy nodes count for more."""
    beta: float = Field(0.2, ge=0, le=2)
    """The power of the target's popularity that divides its score."""
    binary: bool = False
    """Whether the walk between items takes every pair alike, dislikes included."""
    k: int = Field(200, ge=1, le=limits.K)
    """Neighbours kept for each item."""
    prune: PositiveInt | None = None
    """Follow at most this many items of any user. By default, only hubs that would swamp the work are sampled."""

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        visits, notes = co_visits(network, self.binary), list[str]()
        by_user = without_hubs(visits, network.nodes[ITEM].keys, self.prune, notes)
        walks = item_walks(visits.T, by_user, self.alpha, self.beta, self.k)
        return Fitted(Product(normalised(network.positive, self.alpha), walks, through_items=True), notes=notes)
