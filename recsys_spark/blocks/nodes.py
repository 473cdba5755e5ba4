"""The objects of one node type. An *id* is the user's text; a *number* is its place in the sorted ids."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from recsys_spark.blocks.rows import Blocks, Dense


@dataclass
class Nodes:
    ids: Blocks[pa.Array]
    """Sorted as text, so that breaking a tie by number breaks it by id."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def cuts(self) -> np.ndarray:
        return self.ids.cuts

    @cached_property
    def keys(self) -> Dense:
        """A uint64 hash of each id. Seeding by it gives an object the same random values on every night."""
        return self.ids.map(lambda ids: hash_array(ids.to_numpy(zero_copy_only=False), categorize=False))

    def numbers_of(self, ids: pa.Array) -> np.ndarray:
        """Called in a task: each id's number, or −1 for a stranger."""
        numbers = np.full(len(ids), -1, np.int32)
        if not (len(ids) and len(self)):
            return numbers
        first, last = (
            max(0, bisect_right(range(len(self.ids.parts)), end.as_py(), key=self._first_id) - 1)
            for end in pc.min_max(ids).values()
        )
        for index in range(first, last + 1):
            places = pc.index_in(ids, self.ids.block(index)).fill_null(-1).to_numpy()
            numbers = np.where(places < 0, numbers, places + np.int32(self.cuts[index]))
        return numbers

    def carry_over(self, earlier: "Nodes", rows: Dense) -> Dense:
        """`rows`, which follow the `earlier` numbering, in this one. New ids get zeros."""

        def match(ids: pa.Array) -> np.ndarray:
            numbers = earlier.numbers_of(ids)
            known = rows.take(numbers[numbers >= 0])
            matched = np.zeros((len(ids), *known.shape[1:]), known.dtype)
            matched[numbers >= 0] = known
            return matched

        return self.ids.map(match)

    def _first_id(self, index: int) -> str:
        return self.ids.block(index)[0].as_py()
