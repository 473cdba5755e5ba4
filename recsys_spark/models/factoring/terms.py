"""The parts of an objective: sides with their penalties, and the terms that join them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.models.factoring.losses import Loss


class Pull(NamedTuple):
    """A penalty on a block's factors, in the row solver's form: strength·‖x‖² − 2·toward·x."""

    strength: np.ndarray | float
    toward: np.ndarray
    value: float
    """The penalty itself, at the present factors."""


Prior = Callable[[Dense], Callable[[int, np.ndarray], Pull]]
"""Called on the driver with a side's vectors. Tasks call its result with a block's index and factors."""


@dataclass(eq=False)
class Side:
    """One factor matrix."""

    name: str
    """Keeps its random start apart from those of other sides with the same ids."""
    keys: Dense
    ridge: Callable[[np.ndarray], np.ndarray]
    """Each row's λ, from the total weight of its entries."""
    start: Dense | None = None
    bias_ridge: float = 0.0
    priors: list[Prior] = field(default_factory=list)
    vectors: Dense = field(init=False)
    """The factors, then [bias, 1] or [1, bias] if a term is biased, then zeros up to a whole SIMD register."""
    profile: Dense = field(init=False)
    """Each row's number of entries, and its λ."""
    gram: np.ndarray = field(init=False)


@dataclass(eq=False)
class Term:
    """weight·Σ loss(x_ij, θ_ij) over the entries of a matrix between two different sides."""

    rows: Side
    columns: Side
    values: Sparse
    loss: Loss
    weight: float = 1.0
    entry_weights: Sparse | None = None
    background: bool = False
    """Adds weight·θ² for every pair, through the Gram matrix."""
    biased: bool = False
    """θ includes a bias for each end. A side must be at the same end of all its biased terms."""
