"""HeteRecom (Shi et al. 2012): HeteSim from users to items, along one path or summed over all short ones."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt
from scipy.sparse import hstack
from scipy.special import softmax

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import inverse, scaled
from recsys_spark.models.base import Fitted, Model, Schema
from recsys_spark.models.network import ITEM, USER, Network
from recsys_spark.models.paths.language import Path, parse_path, paths_from, spell
from recsys_spark.models.paths.planner import Planner
from recsys_spark.models.paths.similarity import hetesim_chain, hetesim_squares
from recsys_spark.models.product import Product


def path_weights(network: Network, paths: list[Path]) -> np.ndarray:
    """exp(strength − length), scaled to sum to 1. A path's strength is the product of its relations'."""

    def strength(matrix: Sparse) -> float:
        """(mean out-degree · mean in-degree)^(−1/2), over the nodes that have an edge."""
        sources, targets = (
            side.sum(lambda block: np.count_nonzero(np.diff(block.indptr))) for side in (matrix, matrix.T)
        )
        return float(np.sqrt(float(sources) * targets) / max(matrix.entries, 1))

    strengths = {name: strength(relation.matrix) for name, relation in network.relations.items()}
    return softmax([np.prod([strengths[step.relation] for step in path]) - len(path) for path in paths])


class HeteRecom(Model):
    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {"prune": (50, 200, 800)}

    path: str | None = None
    """Semantic recommendation: this one path from user to item. By default, relevance: all paths up to `length`."""
    length: int = Field(3, ge=1, le=5)
    """The most steps in a path of relevance recommendation."""
    prune: PositiveInt = 200
    """The entries kept in each row of a partial product."""

    def check(self, schema: Schema) -> None:
        self._paths(schema)

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        planner = Planner(network, self.prune)
        paths = self._paths(planner.schema)
        weights = dict(zip(paths, path_weights(network, paths).tolist(), strict=True))
        lefts, rights = zip(*(_operands(planner, path, weight) for path, weight in weights.items()), strict=True)

        # Σ L_p·R_p = [L_1 L_2 …]·[R_1; R_2; …]
        middle_cuts = np.cumsum([0, *(size for right in rights for size in np.diff(right.cuts))])
        left = lefts[0].map(lambda *blocks: hstack(blocks, format="csr"), *lefts[1:])
        right = Sparse(network.engine, middle_cuts, [p for right in rights for p in right.parts], rights[0].column_cuts)
        return Fitted(
            Product(Sparse.from_blocks(left, middle_cuts), right),
            path_weights={spell(path, planner.schema): weight for path, weight in weights.items()},
            notes=planner.notes,
        )

    def _paths(self, schema: Schema) -> list[Path]:
        if self.path is not None:
            return [parse_path(self.path, schema, USER, ITEM)]
        return sorted((path for path in paths_from(schema, USER, self.length) if path[-1].target == ITEM), key=len)


def _operands(planner: Planner, path: Path, weight: float) -> tuple[Sparse, Sparse]:
    """Their product is weight · HeteSim."""
    chain = hetesim_chain(path)
    left, right = planner.operands(chain)
    users, items = hetesim_squares(planner, chain)
    return (
        scaled(left, rows=users.map(lambda squares: weight * inverse(squares, 0.5))),
        scaled(right, columns=items.map(lambda squares: inverse(squares, 0.5))),
    )
