"""Dense matrices as tasks read them at random: contiguous, aligned to cache lines, and in a chosen basis."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks.engine import Local
from recsys_spark.blocks.parts import Held
from recsys_spark.blocks.rows import Blocks, Dense
from recsys_spark.kernels.gather import aligned_empty

_MANY_BLOCKS = 16
"""Past this, routing gathers each row so often that a job which multiplies it once costs less."""


def block_indices(like: Blocks[Any]) -> Blocks[int]:
    """Block i is i, for a task that reads `block(i)` of matrices that it closes over."""
    return Blocks(like.engine, like.cuts, [Held(index) for index in range(len(like.parts))])


def recut(matrix: Dense) -> Dense:
    """Gives true cuts to the result of a `map` that changed the number of rows."""
    return Blocks(matrix.engine, np.cumsum([0, *matrix.collect(len)]), matrix.parts)


def _times(basis: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows @ basis


class Rotated:
    """matrix·basis, mostly with no job of its own: readers multiply the rows that they would have copied anyway."""

    def __init__(self, matrix: Dense, basis: np.ndarray | None, width: int) -> None:
        if basis is not None and not matrix.is_broadcast and len(matrix.parts) > _MANY_BLOCKS:
            matrix, basis = matrix.map(partial(_times, basis)), None
        self._matrix, self._basis, self._width = matrix, basis, width
        # Threads share one copy. Each Spark task makes its own, for all of its blocks.
        shared = isinstance(matrix.engine, Local) and matrix.is_broadcast
        self._whole = self._gather() if shared else None

    def touched(self, pattern: csr_array) -> tuple[csr_array, np.ndarray]:
        """Like `Blocks.touched`."""
        if not self._matrix.is_broadcast:
            pattern, rows = self._matrix.touched(pattern)
            return pattern, rows if self._basis is None else self._write(rows, aligned_empty(rows.shape))
        if self._whole is None:
            self._whole = self._gather()
        return pattern, self._whole

    def _gather(self) -> np.ndarray:
        matrix, cuts = self._matrix, self._matrix.cuts
        whole = aligned_empty((len(matrix), self._width))
        Local().run(lambda index: self._write(matrix.block(index), whole[cuts[index] : cuts[index + 1]]), len(cuts) - 1)
        return whole

    def _write(self, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        if self._basis is None:
            out[:] = rows
            return out
        return np.matmul(rows, self._basis, out=out)
