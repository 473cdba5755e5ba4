"""Products of two blocked sparse matrices: each row's top k, or all of a product that is known to be small.

A task holds one block of the left matrix. It takes the right one whole while that is small, and otherwise only the
rows that its block touches, one column panel at a time:

             panel 0   panel 1
    block 0  top k  +  top k   ->  merged top k
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks.rows import Dense
from recsys_spark.blocks.sparse import Sparse, only, row_slice, with_values
from recsys_spark.kernels.scatter import row_work
from recsys_spark.kernels.sparse_top import Divisor, merge_top, sparse_top

_PANELS_PER_TASK = 4
"""A panel takes this fraction of a task's memory: gathering its rows copies them, and the result needs room too."""


def top_product(
    left: Sparse,
    right: Sparse,
    k: int,
    divisor_of: Callable[[range], Divisor] = lambda _: Divisor(),
    *,
    diagonal: bool = True,
    allowed: Dense | None = None,
) -> Sparse:
    """The k best positive entries in each row of left·right, best first. `divisor_of` gets a block's row numbers."""
    panels, width = _panels(right), right.shape[1]

    def best(block: csr_array, rows: range) -> csr_array:
        divisor = divisor_of(rows).spread(len(rows), width)
        top = None
        for start, stop, panel in panels:
            found = sparse_top(
                *panel.touched(block),
                k,
                replace(divisor, columns=divisor.columns[start:stop]),
                None if diagonal else own_columns(rows, start, stop),
                None if allowed is None else allowed.whole()[start:stop],
            )
            if len(panels) == 1:
                return found
            found = csr_array((found.data, found.indices + start, found.indptr), shape=(len(rows), width))
            top = found if top is None else merge_top(top, found, k)
        return top

    return Sparse.from_blocks(left.map(best, left.numbers()), right.column_cuts)


def full_product(left: Sparse, right: Sparse) -> Sparse:
    return Sparse.from_blocks(left.times(right), right.column_cuts)


def sliced_product(block: csr_array, right: Sparse) -> Iterator[csr_array]:
    """Called in a task: block·right, in slices of rows that are each about the size of a block."""
    pattern, rows = right.touched(block)
    slices = np.cumsum(np.minimum(row_work(pattern, rows), rows.shape[1])) // right.engine.budget.block_work
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(slices)) + 1, len(slices)]):
        yield row_slice(pattern, start, stop) @ rows


def thinned(matrix: Sparse, most: int, column_keys: Dense) -> tuple[Sparse, int]:
    """(the `most` largest entries of each row, how many rows had more). Ties go by key, so no id is favoured."""

    def thin(block: csr_array) -> tuple[csr_array, int]:
        hubs = np.flatnonzero(np.diff(block.indptr) > most)
        kept = np.ones(block.nnz, bool)
        for start, stop in zip(block.indptr[hubs], block.indptr[hubs + 1], strict=True):
            order = np.lexsort((column_keys.whole()[block.indices[start:stop]], -block.data[start:stop]))
            kept[start + order[most:]] = False
        return only(block, kept), len(hubs)

    blocks, hubs = matrix.map_sum(thin)
    return Sparse.from_blocks(blocks, matrix.column_cuts), hubs


def identity(like: Sparse) -> Sparse:
    """As many rows and columns as `like` has rows."""
    size = len(like)
    return Sparse.from_blocks(like.numbers().map(lambda rows: own_columns(rows, 0, size)), like.cuts)


def own_columns(rows: range, start: int, stop: int) -> csr_array:
    """These rows of the identity matrix, from column `start` to `stop`."""
    columns = np.arange(rows.start - start, rows.stop - start, dtype=np.int32)
    shape, starts = (len(rows), stop - start), np.arange(len(rows) + 1, dtype=np.int32)
    inside = (columns >= 0) & (columns < stop - start)
    return only(csr_array((np.ones(len(rows), np.float32), columns * inside, starts), shape=shape), inside)


def block_sums(block: csr_array, power: float = 1) -> np.ndarray:
    """Each row's sum of values to the given power."""
    if power == 0:
        return np.diff(block.indptr).astype(np.float32)
    sums = np.zeros(block.shape[0], np.float32)
    filled = np.flatnonzero(np.diff(block.indptr))
    sums[filled] = np.add.reduceat(block.data**power, block.indptr[filled], dtype=np.float64)
    return sums


def row_sums(matrix: Sparse, power: float = 1) -> Dense:
    return matrix.map(lambda block: block_sums(block, power))


def inverse(values: np.ndarray, power: float = 1) -> np.ndarray:
    """1 / values^power, and 0 where a value is."""
    return np.divide(1, values**power, out=np.zeros(values.shape, np.float32), where=values > 0)


def scale_rows(block: csr_array, factors: np.ndarray) -> csr_array:
    return with_values(block, block.data * np.repeat(factors, np.diff(block.indptr)))


def scaled(matrix: Sparse, rows: Dense | None = None, columns: Dense | None = None) -> Sparse:
    """diag(rows)·matrix·diag(columns)."""

    def scale(block: csr_array, *factors: np.ndarray) -> csr_array:
        if columns is not None:
            pattern, known = columns.touched(block)
            block = with_values(block, block.data * known[pattern.indices])
        return scale_rows(block, *factors) if factors else block

    return matrix.transform(scale, *([] if rows is None else [rows]))


def shares(block: csr_array, power: float = 1) -> csr_array:
    """Each entry's share of its row, to the given power."""
    return with_values(block, scale_rows(block, inverse(block_sums(block))).data ** power)


def normalised(matrix: Sparse, power: float = 1) -> Sparse:
    return matrix.transform(lambda block: shares(block, power))


def _panels(right: Sparse) -> list[tuple[int, int, Sparse]]:
    """(first column, end column, those columns). Panels end where blocks of the transpose do, so they are balanced."""
    count = -(-right.size * _PANELS_PER_TASK // right.engine.budget.task_bytes)
    if count <= 1 or not right.shape[1]:
        return [(0, right.shape[1], right)]
    ends = np.unique(right.column_cuts[np.linspace(0, len(right.column_cuts) - 1, count + 1).round().astype(int)])

    def cut(start: int, stop: int) -> Sparse:
        return Sparse.from_blocks(right.map(lambda block: block[:, start:stop]), np.array([0, stop - start]))

    return [(start, stop, cut(start, stop)) for start, stop in pairwise(ends.tolist())]
