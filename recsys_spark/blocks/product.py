"""Products of two blocked sparse matrices: each row's top k, or all of a product that is known to be small.

A task holds one block of the left matrix. It takes the right one whole while that is small, and otherwise only the
rows that its block touches, one column panel at a time:

             panel 0   panel 1
    block 0  top k  +  top k   ->  merged top k
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks.rows import Dense
from recsys_spark.blocks.sparse import Sparse, only, row_of_entries, with_values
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


def own_columns(rows: range, start: int, stop: int) -> csr_array:
    """These rows of the identity matrix, from column `start` to `stop`."""
    columns = np.arange(rows.start - start, rows.stop - start, dtype=np.int32)
    shape, starts = (len(rows), stop - start), np.arange(len(rows) + 1, dtype=np.int32)
    inside = (columns >= 0) & (columns < stop - start)
    return only(csr_array((np.ones(len(rows), np.float32), columns * inside, starts), shape=shape), inside)


def block_sums(block: csr_array, power: float = 1) -> np.ndarray:
    """Each row's sum of values to the given power."""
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
    return with_values(block, block.data * factors[row_of_entries(block)])


def normalised(matrix: Sparse) -> Sparse:
    """Each row scaled to sum to 1."""
    return matrix.transform(lambda block: scale_rows(block, inverse(block_sums(block))))


def _panels(right: Sparse) -> list[tuple[int, int, Sparse]]:
    """(first column, end column, those columns). Panels end where blocks of the transpose do, so they are balanced."""
    count = -(-right.size * _PANELS_PER_TASK // right.engine.budget.task_bytes)
    if count <= 1 or not right.shape[1]:
        return [(0, right.shape[1], right)]
    ends = np.unique(right.column_cuts[np.linspace(0, len(right.column_cuts) - 1, count + 1).round().astype(int)])

    def cut(start: int, stop: int) -> Sparse:
        return Sparse.from_blocks(right.map(lambda block: block[:, start:stop]), np.array([0, stop - start]))

    return [(start, stop, cut(start, stop)) for start, stop in pairwise(ends.tolist())]
