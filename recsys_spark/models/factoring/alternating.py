"""Alternating least squares over any number of factor matrices. Each factor model is a choice of sides and terms.

The objective is the sum of the terms' losses and the sides' penalties. A half-step improves all rows of one side
in one job, which also returns the side's Gram matrix and the losses that it met on the way.
"""

from collections.abc import Iterator, Sequence
from typing import Any
from zlib import crc32

import numpy as np

from recsys_spark.blocks import Dense
from recsys_spark.blocks.dense import Rotated, block_indices
from recsys_spark.kernels.solve import LANES
from recsys_spark.kernels.start_values import start_values
from recsys_spark.models.factoring.half_step import Entries, HalfStep
from recsys_spark.models.factoring.terms import Side, Term

_LONG, _SHORT = 2.0, 0.1
"""Lengths of a random start. Short factors take many passes to grow from ratings alone, against a social penalty.
They disturb a warm start less, and reach a lower loss where all pairs count."""


class Alternation:
    def __init__(self, sides: Sequence[Side], terms: Sequence[Term], rank: int, seed: int, steps: int) -> None:
        """Sides are solved in the order given, each row by `steps` steps of conjugate gradient."""
        self.sides, self.terms, self.rank, self.steps = sides, terms, rank, steps
        self.width = -(-(rank + 2 * any(term.biased for term in terms)) // LANES) * LANES
        for side in sides:
            self._begin(side, crc32(f"{seed} {side.name}".encode()))

    def run(self, iterations: int) -> list[float]:
        """The objective after each iteration. A sweep measures the one before it, so only the last costs a pass."""
        befores = [sum(self.improve(side) for side in self.sides) for _ in range(iterations)]
        return [*befores[1:], sum(self.measure(side) for side in self.sides)]

    def improve(self, side: Side) -> float:
        """One half-step. Returns what `measure` would have before it."""
        step, rank, keeps_gram = self._half_step(side, self.steps), self.rank, self._has_background(side)

        def task(index: int, vectors: np.ndarray, profile: np.ndarray) -> tuple[np.ndarray, tuple[Any, float]]:
            vectors, value = step(index, vectors, profile[:, 1])
            return vectors, (_gram(vectors, rank) if keeps_gram else 0, value)

        background = self._background(side)
        side.vectors, (side.gram, value) = block_indices(side.keys).map_sum(task, side.vectors, side.profile)
        return float(background + value)

    def measure(self, side: Side) -> float:
        """The side's penalties, and the losses of the terms that it is the first to meet."""
        step = self._half_step(side, 0)
        value = block_indices(side.keys).sum(
            lambda index, vectors, profile: step(index, vectors, profile[:, 1])[1], side.vectors, side.profile
        )
        return float(self._background(side) + value)

    def factors(self, side: Side) -> Dense:
        rank = self.rank
        return side.vectors if rank == self.width else side.vectors.map(lambda block: block[:, :rank].copy())

    def _begin(self, side: Side, seed: int) -> None:
        rank, width, ridge, start = self.rank, self.width, side.ridge, side.start
        terms = [entries for *_, entries in self._met_by(side)]
        bias, keeps_gram = self._bias_column(side), self._has_background(side)
        length = _LONG if start is None and not keeps_gram else _SHORT

        def describe(index: int) -> np.ndarray:
            counts, weights = np.sum([entries.totals(index) for entries in terms], axis=0)
            return np.stack([counts, ridge(weights)], axis=1, dtype=np.float32)

        def draw(index: int, keys: np.ndarray, profile: np.ndarray) -> tuple[np.ndarray, Any]:
            active = profile[:, :1] > 0
            factors = start_values(keys, rank, seed)
            factors *= np.float32(length / rank**0.5) * active
            if start is not None:
                earlier = start.block(index)
                np.copyto(factors, earlier, where=earlier.any(axis=1, keepdims=True) & active)
            vectors = factors if rank == width else np.pad(factors, [(0, 0), (0, width - rank)])
            if bias is not None:
                vectors[:, rank + 1 if bias == rank else rank] = 1
            return vectors, _gram(vectors, rank) if keeps_gram else 0

        side.profile = block_indices(side.keys).map(describe)
        side.vectors, side.gram = block_indices(side.keys).map_sum(draw, side.keys, side.profile)

    def _half_step(self, side: Side, steps: int) -> HalfStep:
        rank, width, bias = self.rank, self.width, self._bias_column(side)
        met = [(term, other, entries) for term, other, entries in self._met_by(side) if steps or entries.first]
        diagonal, basis = np.zeros(width, np.float32), None
        if steps and self._has_background(side):
            # G = Σ weight·YᵀY = basis·diag(diagonal)·basisᵀ, so in that basis G·p is an elementwise product.
            gram = sum(term.weight * other.gram for term, other, _ in met if term.background)
            basis = np.eye(width, dtype=np.float32)
            diagonal[:rank], basis[:rank, :rank] = np.linalg.eigh(gram)
        if bias is not None:
            diagonal[bias] = side.bias_ridge
        terms = [(entries, Rotated(other.vectors, basis, width)) for _, other, entries in met]
        priors = [prior(side.vectors) for prior in side.priors]
        return HalfStep(terms, priors, rank, bias, diagonal.clip(min=0), basis, steps)

    def _met_by(self, side: Side) -> Iterator[tuple[Term, Side, Entries]]:
        """Each term of `side`, with its other side."""
        for term in self.terms:
            mask = np.arange(self.width) < (self.width if term.biased else self.rank)
            rows_first = self.sides.index(term.rows) < self.sides.index(term.columns)
            values, weights = term.values, term.entry_weights
            if term.rows is side:
                yield term, term.columns, Entries(values, weights, term.loss, term.weight, mask, rows_first)
            elif term.columns is side:
                flipped = values.T, None if weights is None else weights.T
                yield term, term.rows, Entries(*flipped, term.loss, term.weight, mask, not rows_first)

    def _background(self, side: Side) -> float:
        """Σ θ² over all pairs is ⟨XᵀX, YᵀY⟩."""
        return sum(
            term.weight * float(np.vdot(side.gram, other.gram))
            for term, other, entries in self._met_by(side)
            if term.background and entries.first
        )

    def _has_background(self, side: Side) -> bool:
        return any(term.background and side in (term.rows, term.columns) for term in self.terms)

    def _bias_column(self, side: Side) -> int | None:
        biased = (term for term in self.terms if term.biased and side in (term.rows, term.columns))
        return next((self.rank + (term.columns is side) for term in biased), None)


def _gram(vectors: np.ndarray, rank: int) -> np.ndarray:
    return (vectors.T @ vectors)[:rank, :rank].astype(np.float64)
