"""What a task does to one block of a side. These objects go to the workers, so they hold only what it reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys_spark.blocks import Sparse
from recsys_spark.blocks.dense import Rotated
from recsys_spark.blocks.sparse import with_values
from recsys_spark.kernels.pair_dots import pair_dots
from recsys_spark.kernels.solve import Neighbours, solve_rows
from recsys_spark.models.factoring.losses import Loss
from recsys_spark.models.factoring.terms import Pull


@dataclass
class Entries:
    """A term as one of its sides sees it."""

    values: Sparse
    entry_weights: Sparse | None
    loss: Loss
    weight: float
    mask: np.ndarray
    """1 for the columns that count in θ."""
    first: bool
    """Whether this side meets the term before the other does, and so reports its loss."""

    def neighbours(self, index: int, rows: np.ndarray, other: Rotated) -> tuple[Neighbours, float]:
        """The row solver's term, and what the loss is above the solver's value for it."""
        pattern, table = other.touched(self.values.block(index))
        weights, targets, constant = self.loss(
            pattern.data, self._scale(index), lambda: pair_dots(pattern, rows * self.mask, table)
        )
        return Neighbours(pattern.indptr, pattern.indices, weights, targets, table, self.mask), constant

    def totals(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's number of entries, and their weight at θ = 0."""
        block = self.values.block(index)
        weights = self.loss(block.data, self._scale(index), lambda: np.zeros(block.nnz)).weights
        return np.diff(block.indptr), with_values(block, weights).sum(axis=1)

    def _scale(self, index: int) -> Any:
        weight = np.float32(self.weight)
        return weight if self.entry_weights is None else weight * self.entry_weights.block(index).data


@dataclass
class HalfStep:
    terms: Sequence[tuple[Entries, Rotated]]
    priors: Sequence[Callable[[int, np.ndarray], Pull]]
    rank: int
    bias: int | None
    """The column of this side's bias."""
    diagonal: np.ndarray
    """The Gram matrix's eigenvalues, and the bias's λ."""
    basis: np.ndarray | None
    steps: int

    def __call__(self, index: int, before: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, float]:
        """The improved vectors, and the block's part of the objective before."""
        rank, basis = self.rank, self.basis
        factors = before[:, :rank]
        latent = np.arange(before.shape[1]) < rank
        free = latent.copy()
        value = float(ridge @ np.einsum("ij,ij->i", factors, factors))
        if self.bias is not None:
            free[self.bias] = True
            value += float(self.diagonal[self.bias] * np.square(before[:, self.bias]).sum())

        pull = None
        if pulls := [prior(index, factors) for prior in self.priors]:
            strength, toward, penalty = (sum(parts) for parts in zip(*pulls, strict=True))
            ridge, value, pull = ridge + strength, value + penalty, np.zeros_like(before)
            pull[:, :rank] = toward if basis is None else toward @ basis[:rank, :rank]
        if not self.terms:
            return before, value

        rows = before.copy() if basis is None else before @ basis
        terms, constants = zip(*(entries.neighbours(index, rows, other) for entries, other in self.terms), strict=True)
        losses = constants + solve_rows(
            rows, terms, diagonal=self.diagonal, ridge=ridge, latent=latent, free=free, pull=pull, steps=self.steps
        )
        value += sum(loss for loss, (entries, _) in zip(losses, self.terms, strict=True) if entries.first)
        return rows if basis is None else rows @ basis.T, value
