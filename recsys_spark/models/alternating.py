"""Alternating least squares over any number of factor matrices. Each factor model is a choice of sides and terms.

The objective is the sum of the terms' losses and the sides' penalties. A half-step improves all rows of one side
in one job, which also returns the side's Gram matrix and the losses that it met on the way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Blocks, Dense, Sparse
from recsys_spark.blocks.dense import Rotated
from recsys_spark.blocks.parts import Held
from recsys_spark.blocks.sparse import with_values
from recsys_spark.kernels.pair_dots import pair_dots
from recsys_spark.kernels.solve import LANES, Neighbours, solve_rows
from recsys_spark.kernels.start_values import start_values
from recsys_spark.models.losses import Loss

_START_LENGTH = 0.1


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

    keys: Dense
    ridge: Callable[[np.ndarray], np.ndarray]
    """Each row's λ, from the total weight of its entries."""
    start: Dense | None = None
    bias_ridge: float = 0.0
    priors: Sequence[Prior] = ()
    vectors: Dense = field(init=False)
    """The factors, then [bias, 1] or [1, bias] if a term is biased, then zeros up to a whole SIMD register."""
    profile: Dense = field(init=False)
    """Each row's number of entries, and its λ."""
    gram: np.ndarray = field(init=False)


@dataclass(eq=False)
class Term:
    """weight·Σ loss(x_ij, θ_ij) over the entries of a matrix."""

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


class _End(NamedTuple):
    """A term as one of its sides sees it. Tasks close over these."""

    values: Sparse
    entry_weights: Sparse | None
    loss: Loss
    weight: float
    mask: np.ndarray

    def neighbours(self, index: int, rows: np.ndarray, other: Rotated) -> tuple[Neighbours, float]:
        pattern, vectors = other.touched(self.values.block(index))
        scores = partial(_scores, pattern, rows, self.mask, vectors)
        weights, targets, constant = self.loss(pattern.data, self._scale(index), scores)
        return Neighbours(pattern.indptr, pattern.indices, weights, targets, vectors, self.mask), constant

    def totals(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's number of entries, and their weight at θ = 0."""
        block = self.values.block(index)
        weights = self.loss(block.data, self._scale(index), partial(np.zeros, block.nnz)).weights
        return np.diff(block.indptr), with_values(block, weights).sum(axis=1)

    def _scale(self, index: int) -> Any:
        weight = np.float32(self.weight)
        return weight if self.entry_weights is None else weight * self.entry_weights.block(index).data


def _scores(pattern: csr_array, rows: np.ndarray, mask: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return pair_dots(pattern, rows * mask, vectors)


class Alternation:
    def __init__(self, sides: Sequence[Side], terms: Sequence[Term], rank: int, seed: int, steps: int) -> None:
        """Sides are solved in the order given, each row by `steps` steps of conjugate gradient."""
        self.sides, self.terms, self.rank, self.steps = sides, terms, rank, steps
        self.width = -(-(rank + 2 * any(term.biased for term in terms)) // LANES) * LANES
        self._latent = (np.arange(self.width) < rank).astype(np.float32)
        for place, side in enumerate(sides):
            self._begin(side, seed * len(sides) + place)

    def run(self, iterations: int) -> list[float]:
        """The objective after each iteration. Each sweep measures the one before it, at no cost."""
        return [*(self.sweep() for _ in range(iterations)), self.objective()][1:]

    def sweep(self) -> float:
        """Improve every side. Returns the objective before."""
        return sum(self.improve(side) for side in self.sides)

    def objective(self) -> float:
        return sum(self.improve(side, steps=0) for side in self.sides)

    def factors(self, side: Side) -> Dense:
        rank = self.rank
        return side.vectors if rank == self.width else side.vectors.map(lambda block: block[:, :rank].copy())

    def improve(self, side: Side, steps: int | None = None) -> float:
        """One half-step. Returns the side's penalties and the terms that it is first to meet, as they were before."""
        steps = self.steps if steps is None else steps
        rank, width, latent = self.rank, self.width, self._latent
        met = [
            (term, other, end, end.values is term.values and other is side or self._precedes(side, other))
            for term, other, end in self._ends(side)
        ]
        met = [entry for entry in met if steps or entry[3]]
        diagonal, basis = self._eigenbasis(
            [(term.weight, other) for term, other, *_ in met if term.background and steps]
        )
        free = latent.copy()
        if (bias := self._bias_column(side)) is not None:
            free[bias], diagonal[bias] = 1, side.bias_ridge
        ends = [(end, Rotated(other.vectors, basis, width)) for _, other, end, _ in met]
        counted = np.array([first for *_, first in met], bool)
        priors = [prior(side.vectors) for prior in side.priors]
        bias_ridge, keeps_gram = side.bias_ridge, self._has_background(side)
        # Rows that are each other's neighbours would all make up for the same error.
        halved = any(other is side for _, other, *_ in met)

        def task(index: int, before: np.ndarray, profile: np.ndarray) -> tuple[np.ndarray, tuple[Any, float]]:
            ridge = profile[:, 1]
            value = float(ridge @ np.einsum("ij,ij->i", before[:, :rank], before[:, :rank]))
            if bias is not None:
                value += bias_ridge * float(before[:, bias] @ before[:, bias])
            pull = np.zeros_like(before) if priors else None
            for strength, toward, penalty in (prior(index, before[:, :rank]) for prior in priors):
                ridge, value = ridge + strength, value + penalty
                pull[:, :rank] += toward if basis is None else toward @ basis[:rank, :rank]  # type: ignore[index]
            rows = before.copy() if basis is None else before @ basis
            if ends:
                terms, constants = zip(*(end.neighbours(index, rows, other) for end, other in ends), strict=True)
                solved = solve_rows(
                    rows, terms, diagonal=diagonal, ridge=ridge, latent=latent, free=free, pull=pull, steps=steps
                )
                value += (solved + constants)[counted].sum()
            after = rows if basis is None else rows @ basis.T
            if halved:
                after = (before + after) / 2
            return after, (_gram(after, rank) if keeps_gram else 0, value)

        unobserved = sum(
            term.weight * np.vdot(side.gram, other.gram) for term, other, _, first in met if first and term.background
        )
        if not steps:
            return float(
                unobserved + _indices(side.keys).sum(lambda *blocks: task(*blocks)[1][1], side.vectors, side.profile)
            )
        side.vectors, (side.gram, value) = _indices(side.keys).map_sum(task, side.vectors, side.profile)
        return float(unobserved + value)

    def _begin(self, side: Side, seed: int) -> None:
        rank, width, ridge, start = self.rank, self.width, side.ridge, side.start
        ends = [end for *_, end in self._ends(side)]
        bias, keeps_gram = self._bias_column(side), self._has_background(side)

        def describe(index: int) -> np.ndarray:
            counts, weights = np.sum([end.totals(index) for end in ends], axis=0)
            return np.stack([counts, ridge(weights)], axis=1, dtype=np.float32)

        def draw(index: int, keys: np.ndarray, profile: np.ndarray) -> tuple[np.ndarray, Any]:
            active = profile[:, :1] > 0
            factors = start_values(keys, rank, seed)
            factors *= np.float32(_START_LENGTH / rank**0.5) * active
            if start is not None:
                earlier = start.block(index)
                np.copyto(factors, earlier, where=earlier.any(axis=1, keepdims=True) & active)
            vectors = factors if rank == width else np.pad(factors, [(0, 0), (0, width - rank)])
            if bias is not None:
                vectors[:, 2 * rank + 1 - bias] = 1
            return vectors, _gram(vectors, rank) if keeps_gram else 0

        side.profile = _indices(side.keys).map(describe)
        side.vectors, side.gram = _indices(side.keys).map_sum(draw, side.keys, side.profile)

    def _ends(self, side: Side) -> list[tuple[Term, Side, _End]]:
        ends = []
        for term in self.terms:
            shared = term.loss, term.weight, np.ones_like(self._latent) if term.biased else self._latent
            if term.rows is side:
                ends.append((term, term.columns, _End(term.values, term.entry_weights, *shared)))
            if term.columns is side:
                entry_weights = None if term.entry_weights is None else term.entry_weights.T
                ends.append((term, term.rows, _End(term.values.T, entry_weights, *shared)))
        return ends

    def _precedes(self, side: Side, other: Side) -> bool:
        return self.sides.index(side) < self.sides.index(other)

    def _has_background(self, side: Side) -> bool:
        return any(term.background and side in (term.rows, term.columns) for term in self.terms)

    def _bias_column(self, side: Side) -> int | None:
        biased = (term for term in self.terms if term.biased and side in (term.rows, term.columns))
        return next((self.rank + (term.columns is side) for term in biased), None)

    def _eigenbasis(self, backgrounds: Sequence[tuple[float, Side]]) -> tuple[np.ndarray, np.ndarray | None]:
        """Σ weight·YᵀY = basis·diag(diagonal)·basisᵀ, which turns G·p into an elementwise product."""
        diagonal = np.zeros(self.width, np.float32)
        if not backgrounds:
            return diagonal, None
        basis, rank = np.eye(self.width, dtype=np.float32), self.rank
        diagonal[:rank], basis[:rank, :rank] = np.linalg.eigh(sum(weight * side.gram for weight, side in backgrounds))
        return np.maximum(diagonal, 0), basis


def _gram(vectors: np.ndarray, rank: int) -> np.ndarray:
    return (vectors.T @ vectors)[:rank, :rank].astype(np.float64)


def _indices(like: Blocks[Any]) -> Blocks[int]:
    return Blocks(like.engine, like.cuts, [Held(index) for index in range(len(like.parts))])
