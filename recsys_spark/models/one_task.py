"""For methods that train in a single task: the part of the data that fits there, and the way back to blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Blocks, Dense, Engine, Sparse
from recsys_spark.blocks.parts import Held
from recsys_spark.blocks.rows import stack
from recsys_spark.kernels.hashing import uniform
from recsys_spark.models.network import USER, Network

_ENTRY_BYTES = 32
"""An entry, and the copies made of it while it is gathered and renumbered."""


@dataclass
class Sample:
    """Some users' positive feedback on the most popular items, renumbered so that no row or column is empty."""

    matrix: csr_array
    users: np.ndarray
    items: np.ndarray


@dataclass
class Sampler:
    positive: Sparse
    keys: Dense
    share: float
    most_items: int
    notes: list[str]

    @classmethod
    def within_budget(cls, network: Network, user_bytes: int, item_bytes: int) -> "Sampler":
        """Items may take half of a task's memory. Users and their entries share the rest."""
        positive, budget = network.positive, network.engine.budget.task_bytes
        users, items = (matrix.sum(_filled_rows) for matrix in (positive, positive.T))
        most_items = min(items, budget // 2 // item_bytes)
        needed = users * user_bytes + positive.entries * _ENTRY_BYTES
        share = min(1.0, (budget - most_items * item_bytes) / max(needed, 1))
        cuts = [f"a sample of {share:.1%} of the users"] if share < 1 else []
        cuts += [f"the {most_items:,} most popular of {items:,} items"] if most_items < items else []
        notes = [f"used {cut} in its single task; raise engine.task_mb to use more" for cut in cuts]
        return cls(positive, network.nodes[USER].keys, share, most_items, notes)

    def draw(self, seed: int) -> Sample:
        """Called in the task."""
        blocks, users = [], []
        for index, first in enumerate(self.positive.cuts[:-1]):
            block = self.positive.block(index)
            rows = np.flatnonzero(uniform(self.keys.block(index), seed % 2**64) < self.share)
            blocks.append(block[rows])
            users.append(first + rows)
        matrix = stack(blocks)
        items = np.sort(most_frequent(np.bincount(matrix.indices), self.most_items))
        matrix = matrix[:, items]
        filled = np.flatnonzero(np.diff(matrix.indptr))
        return Sample(matrix[filled], np.concatenate(users)[filled], items)


def most_frequent(counts: np.ndarray, most: int) -> np.ndarray:
    """The places of the largest counts above 0, largest first."""
    return np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]


def in_one_task(engine: Engine, work: Callable[[], tuple[Any, Any]]) -> tuple[Blocks[Any], Any]:
    """`work` returns a large result, which is kept as block 0 for later tasks, and a small one for the driver."""
    return Blocks[None](engine, np.arange(2), [Held(None)]).map_sum(lambda _: work())


def rows_among(rows: range, numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """These rows of the matrix that has `values` at the ascending row `numbers`, and zeros elsewhere."""
    inside = slice(*np.searchsorted(numbers, [rows.start, rows.stop]))
    block = np.zeros((len(rows), *values.shape[1:]), values.dtype)
    block[numbers[inside] - rows.start] = values[inside]
    return block


def _filled_rows(block: csr_array) -> int:
    return int(np.count_nonzero(np.diff(block.indptr)))
