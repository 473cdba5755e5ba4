"""A sparse matrix as row blocks of CSR, with float32 values and int32 indices."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array, hstack

from recsys_spark.blocks.engine import Engine
from recsys_spark.blocks.parts import Part
from recsys_spark.blocks.rows import Blocks, balanced_cuts, exchange


def row_of_entries(block: csr_array) -> np.ndarray:
    return np.repeat(np.arange(block.shape[0], dtype=np.int32), np.diff(block.indptr))


def with_values(block: csr_array, values: np.ndarray) -> csr_array:
    return csr_array((values.astype(np.float32, copy=False), block.indices, block.indptr), shape=block.shape)


def only(block: csr_array, kept: np.ndarray) -> csr_array:
    """The entries where `kept` is true, in the same order."""
    if kept.all():
        return block
    places = np.flatnonzero(kept)
    starts = np.searchsorted(places, block.indptr).astype(np.int32)
    return csr_array((block.data[places], block.indices[places], starts), shape=block.shape)


def row_slice(block: csr_array, start: int, stop: int) -> csr_array:
    """block[start:stop], without SciPy's scan of every entry."""
    first, last = block.indptr[start], block.indptr[stop]
    arrays = (block.data[first:last], block.indices[first:last], block.indptr[start : stop + 1] - first)
    return csr_array(arrays, shape=(stop - start, block.shape[1]))


def ranks_of(block: csr_array) -> np.ndarray:
    """Each entry's place in its row, from 1."""
    return np.arange(1, block.nnz + 1, dtype=np.int32) - np.repeat(block.indptr[:-1], np.diff(block.indptr))


def best_entries(block: csr_array, k: int) -> tuple[csr_array, np.ndarray]:
    """Each row's k largest entries, largest first and ties in their given order, with their places in `block`."""
    # One integer that sorts as (row, −value) does: a float's bits rise with it, once a negative's are flipped.
    bits = (-block.data).astype(np.float32).view(np.int32)
    keys = (row_of_entries(block).astype(np.int64) << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF))
    places = np.argsort(keys, kind="stable")[ranks_of(block) <= k]
    starts = np.concatenate([[0], np.diff(block.indptr).clip(max=k).cumsum()]).astype(np.int32)
    return csr_array((block.data[places], block.indices[places], starts), shape=block.shape), places


def best_of_rows(block: csr_array, k: int) -> csr_array:
    """Each row's k largest entries, largest first, ties by column."""
    return best_entries(block.sorted_indices(), k)[0]


def values_at(block: csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """block[rows, columns], which SciPy finds by bisection only where it knows the rows to be sorted."""
    return block.sorted_indices()[rows, columns] if len(rows) else np.zeros(0, block.dtype)


class RowSource(Protocol):
    """A `Sparse`, or something that makes sparse rows when they are asked for."""

    def take(self, rows: np.ndarray) -> csr_array: ...


class Sparse(Blocks[csr_array]):
    """A stored zero is an entry (a rating of 0), and survives `T` and `revalued`."""

    def __init__(self, engine: Engine, cuts: np.ndarray, parts: Sequence[Part], column_cuts: np.ndarray) -> None:
        super().__init__(engine, cuts, parts)
        self.column_cuts = column_cuts

    def __reduce__(self) -> tuple[Any, ...]:
        return Sparse, (self.engine, self.cuts, self.parts, self.column_cuts)

    @classmethod
    def from_blocks(cls, blocks: Blocks[csr_array], column_cuts: np.ndarray) -> "Sparse":
        return cls(blocks.engine, blocks.cuts, blocks.parts, column_cuts)

    @classmethod
    def from_matrix(
        cls, engine: Engine, matrix: Any, cuts: np.ndarray | None = None, column_cuts: np.ndarray | None = None
    ) -> "Sparse":
        """Cut up a SciPy or NumPy matrix that is already in this process."""
        given = csr_array(matrix)
        indices, starts = (array.astype(np.int32, copy=False) for array in (given.indices, given.indptr))
        whole = csr_array((given.data.astype(np.float32, copy=False), indices, starts), shape=given.shape)
        if cuts is None:
            cuts = balanced_cuts(np.diff(starts), engine)
        if column_cuts is None:
            column_cuts = balanced_cuts(np.bincount(indices, minlength=whole.shape[1]), engine)
        return cls(engine, cuts, engine.keep([row_slice(whole, *span) for span in pairwise(cuts)]), column_cuts)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), int(self.column_cuts[-1])

    @cached_property
    def entries(self) -> int:
        return int(self.sum(lambda block: block.nnz))

    def transform(self, function: Callable[..., csr_array], *aligned: Blocks[Any]) -> "Sparse":
        """`map`, for a function whose result has the same columns."""
        return Sparse.from_blocks(self.map(function, *aligned), self.column_cuts)

    def revalued(self, function: Callable[[np.ndarray], np.ndarray]) -> "Sparse":
        """The same entries, with function(values) as their values."""
        return self.transform(lambda block: with_values(block, function(block.data)))

    @cached_property
    def T(self) -> "Sparse":
        def send(index: int) -> list[csr_array]:
            flipped = self.block(index).T.tocsr()
            return [row_slice(flipped, *span) for span in pairwise(self.column_cuts)]

        received = exchange(self.engine, len(self.parts), send)
        blocks = self.build(self.engine, self.column_cuts, lambda index: hstack(received(index), format="csr"))
        return Sparse.from_blocks(blocks, self.cuts)

    def times(self, other: Blocks[Any]) -> Blocks[Any]:
        """self·other, in full. For a dense `other`, or a sparse product that is known to stay small."""

        def multiply(block: csr_array) -> Any:
            pattern, rows = other.touched(block)
            return pattern @ rows

        return self.map(multiply)
