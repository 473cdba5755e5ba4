"""A `[similar.NAME]` table."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from recsys_spark import limits
from recsys_spark.settings import Settings

Overlap = Literal["cosine", "jaccard", "cooccurrence", "damped_cooccurrence"]
Measure = Literal[Overlap, "count", "pathsim", "pathsim_by_level", "hetesim", "raw_hetesim"]


class SimilarSettings(Settings):
    path: str | None = None
    """A meta path, such as item-category-item."""
    measure: Measure | None = None
    """By default, PathSim for a round trip and HeteSim for any other path."""
    shrinkage: NonNegativeFloat = 0
    """Added to the measure's denominator, so that a small overlap counts for less."""
    prune: PositiveInt | None = None
    """Follow at most this many links from any node along the path. By default, results are exact."""
    model: str | None = None
    """In place of a path: the model whose vectors are compared, by cosine."""
    node_type: str = "item"
    """Whose vectors, for `model`."""
    k: int = Field(20, ge=1, le=limits.K)
    """Neighbours kept for each object."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.path is None) == (self.model is None):
            raise ValueError("give either a path or a model")
        if self.path is not None and self.node_type != "item":
            raise ValueError("node_type goes with a model; a path names its own types")
        if self.model is not None and (self.measure not in (None, "cosine") or self.shrinkage or self.prune):
            raise ValueError("measure, shrinkage and prune go with a path; a model's vectors are compared by cosine")
        return self
