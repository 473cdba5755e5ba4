"""The inner loop of every sparse product: add weighted rows of the right-hand matrix into a dense scratch row."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types, uint64
from numba.core import cgutils
from numba.extending import intrinsic
from scipy.sparse import csr_array

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A CSR matrix as (starts, columns, values). The indices are unsigned, which spares numba a test for wrap-around."""
_READS_WORTH_PACKING, _WORK_WORTH_COMPILING = 8, 2 * 10**7


def rows_of(matrix: csr_array) -> Rows:
    starts, columns = (array.astype(np.int32, copy=False).view(np.uint32) for array in (matrix.indptr, matrix.indices))
    return starts, columns, matrix.data.astype(np.float32, copy=False)


def packed_rows(matrix: csr_array, work: int) -> Rows:
    """`rows_of` in as few bytes as pay for `work` multiplications, which wait mostly for memory. Nothing is rounded."""
    starts, columns, values = rows_of(matrix)
    if work > matrix.nnz and values[0] == 1 and (values == 1).all():
        values = values[:0]
    if matrix.shape[1] > 2**16 or work < max(_READS_WORTH_PACKING * matrix.nnz, _WORK_WORTH_COMPILING):
        return starts, columns, values
    small = np.empty(len(values), np.uint8)
    return starts, columns.astype(np.uint16), small if _copy_if_exact(values, small) else values


@njit(nogil=True, cache=True)
def _copy_if_exact(values: np.ndarray, small: np.ndarray) -> bool:
    for start in range(0, len(values), 4096):
        exact = True
        for place in range(uint64(start), uint64(min(start + 4096, len(values)))):
            small[place] = np.int32(values[place])
            exact &= small[place] == values[place]
        if not exact:
            return False
    return True


def row_work(left: csr_array, right: csr_array) -> np.ndarray:
    """The multiplications in each row of left·right."""
    return _row_work(rows_of(left), rows_of(right)[0])


@njit(nogil=True, cache=True)
def _row_work(left: Rows, right_starts: np.ndarray) -> np.ndarray:
    starts, middles, _ = left
    work = np.zeros(len(starts) - 1, np.int64)
    for row in range(len(work)):
        for entry in range(starts[row], starts[row + 1]):
            work[row] += right_starts[middles[entry] + 1] - right_starts[middles[entry]]
    return work


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start loading array[place]. A place past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep close, data

    return types.void(array, types.uint64), generate


@njit(nogil=True, cache=True, inline="always")
def _look_ahead(entry: int, middles: np.ndarray, right: Rows, weighted: bool) -> None:
    """Rows are short and far apart, so the processor cannot guess the next one."""
    starts, columns, values = right
    if entry + uint64(4) < len(middles):
        coming = uint64(starts[middles[entry + uint64(4)]])
        for line in range(4):
            prefetch(columns, coming + uint64(16 * line))
            if weighted:
                prefetch(values, coming + uint64(16 * line))


@njit(nogil=True, cache=True, fastmath={"contract"})
def add_rows(sums: np.ndarray, left: Rows, row: int, right: Rows) -> None:
    """sums += left[row]·right. Where `right` has no values, they are all 1."""
    left_starts, middles, weights = left
    starts, columns, values = right
    weighted = len(values) > 0
    one, two, three, four = uint64(1), uint64(2), uint64(3), uint64(4)
    for entry in range(uint64(left_starts[row]), uint64(left_starts[row + 1])):
        _look_ahead(entry, middles, right, weighted)
        weight, at, stop = weights[entry], uint64(starts[middles[entry]]), uint64(starts[middles[entry] + one])
        # sums[columns[at:stop]] += weight * values[at:stop], four at a time: a row's columns are distinct.
        while at + four <= stop:
            a, b, c, d = columns[at], columns[at + one], columns[at + two], columns[at + three]
            if weighted:
                sums[a], sums[b], sums[c], sums[d] = (
                    sums[a] + weight * values[at],
                    sums[b] + weight * values[at + one],
                    sums[c] + weight * values[at + two],
                    sums[d] + weight * values[at + three],
                )
            else:
                sums[a], sums[b], sums[c], sums[d] = (
                    sums[a] + weight,
                    sums[b] + weight,
                    sums[c] + weight,
                    sums[d] + weight,
                )
            at += four
        for rest in range(at, stop):
            sums[columns[rest]] += weight * (values[rest] if weighted else np.float32(1))


@njit(nogil=True, cache=True, fastmath={"contract"})
def add_rows_tracked(sums: np.ndarray, left: Rows, row: int, right: Rows, touched: np.ndarray) -> int:
    """`add_rows`, which also lists in `touched` the slots that were zero, and returns how many."""
    left_starts, middles, weights = left
    starts, columns, values = right
    weighted = len(values) > 0
    count = uint64(0)
    for entry in range(uint64(left_starts[row]), uint64(left_starts[row + 1])):
        _look_ahead(entry, middles, right, weighted)
        weight = weights[entry]
        for at in range(uint64(starts[middles[entry]]), uint64(starts[middles[entry] + uint64(1)])):
            column = columns[at]
            before = sums[column]
            sums[column] = before + weight * (values[at] if weighted else np.float32(1))
            touched[count] = column
            count += uint64(before == 0)
    return count
