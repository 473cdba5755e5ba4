"""The matrix of each step of a path.

Between two ratings that must be equal, a walk has to remember the rating. So there each node is split into one
copy per rating level, numbered node·levels + level, and the path is a plain product again.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array, eye_array, kron

from recsys_spark.blocks import Sparse
from recsys_spark.blocks.product import inverse, normalised, row_sums, scaled
from recsys_spark.blocks.sparse import only, with_values
from recsys_spark.errors import InputError
from recsys_spark.models.network import Network
from recsys_spark.models.paths.language import Path, Step

Scaling = Literal["none", "rows", "columns", "edges"]
"""What sums to 1. `edges` is HeteSim's P∘C, for the middle step of an odd path."""

_MOST_LEVELS, _BINS = 11, 5


@dataclass(frozen=True)
class Factor:
    step: Step
    split_rows: bool = False
    split_columns: bool = False
    level: int | None = None
    """Keep only the ratings of this level, and split nothing."""
    scaling: Scaling = "none"

    @property
    def T(self) -> "Factor":
        flipped: dict[Scaling, Scaling] = {"rows": "columns", "columns": "rows"}
        scaling = flipped.get(self.scaling, self.scaling)
        return Factor(self.step.reversed, self.split_columns, self.split_rows, self.level, scaling)


Chain = tuple[Factor, ...]


def transposed(chain: Chain) -> Chain:
    return tuple(factor.T for factor in reversed(chain))


def chain_of(path: Path, level: int | None = None) -> Chain:
    """With a `level`, the atomic path on which both marked ratings have it."""
    if level is not None:
        return tuple(Factor(step, level=level if step.matched else None) for step in path)
    split = np.cumsum([0, *(step.matched for step in path)]) == 1
    return tuple(Factor(step, bool(split[place]), bool(split[place + 1])) for place, step in enumerate(path))


class Factors:
    """Builds each factor's matrix once."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._built: dict[Factor, Sparse] = {}

    def __getitem__(self, factor: Factor) -> Sparse:
        if factor not in self._built:
            self._built[factor] = self._build(factor)
        return self._built[factor]

    @cached_property
    def levels(self) -> np.ndarray:
        """The least rating of each level. A continuous scale is cut into equal bins."""
        values = np.unique(np.concatenate(self.ratings.collect(lambda block: _few_values(block.data))))
        if len(values) > _MOST_LEVELS:
            return np.linspace(values[0], values[-1], _BINS, endpoint=False)
        return values if len(values) else np.zeros(1)

    @property
    def ratings(self) -> Sparse:
        if self.network.ratings is None:
            raise InputError("a path with = compares ratings, but [ratings] has no rating column; use - in its place")
        return self.network.ratings

    def _build(self, factor: Factor) -> Sparse:
        plain = replace(factor, scaling="none")
        match factor.scaling:
            case "rows":
                return normalised(self[plain])
            case "columns":
                return self[factor.T].T
            case "edges":
                # P∘C, where P and C are √W with its rows, and its columns, scaled to sum to 1.
                return scaled(self[plain], *(row_sums(self[side], 0.5).map(inverse) for side in (plain, plain.T)))
        if factor.step.matched:
            return self._rated(factor) if not factor.split_rows else self[factor.T].T
        matrix = self.network.relations[factor.step.relation].matrix
        matrix = matrix.T if factor.step.backwards else matrix
        return _for_each_level(matrix, len(self.levels)) if factor.split_rows else matrix

    def _rated(self, factor: Factor) -> Sparse:
        ratings, levels = self.ratings.T if factor.step.backwards else self.ratings, self.levels
        wanted = factor.level

        def mark(block: csr_array) -> csr_array:
            level = np.searchsorted(levels, block.data, side="right").astype(np.int32) - 1
            ones = np.ones(block.nnz, np.float32)
            if wanted is not None:
                return only(with_values(block, ones), level == wanted)
            shape = block.shape[0], block.shape[1] * len(levels)
            return csr_array((ones, block.indices * len(levels) + level, block.indptr), shape=shape)

        return Sparse.from_blocks(ratings.map(mark), ratings.column_cuts * (len(levels) if wanted is None else 1))


def _few_values(values: np.ndarray) -> np.ndarray:
    distinct = np.unique(values)
    return np.append(distinct[:_MOST_LEVELS], distinct[-1:])


def _for_each_level(matrix: Sparse, levels: int) -> Sparse:
    def copies(block: csr_array) -> csr_array:
        return kron(block, eye_array(levels, dtype=np.float32), format="coo").tocsr().astype(np.float32, copy=False)

    return Sparse(matrix.engine, matrix.cuts * levels, matrix.map(copies).parts, matrix.column_cuts * levels)
