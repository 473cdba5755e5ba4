"""Anything with rows (a NumPy array, a CSR matrix, an Arrow array), cut into blocks."""

import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import chain, pairwise
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, vstack

from recsys_spark.blocks.engine import Engine
from recsys_spark.blocks.parts import Held, Part
from recsys_spark.kernels.gather import gathered, renumbered

T = TypeVar("T")
R = TypeVar("R")

ROW_WORK = 8
"""What a row costs before its entries, in entries."""
_SMALLEST_BLOCK = 30_000
_ENOUGH_BLOCKS = 16


def block_count(work: int, engine: Engine) -> int:
    """Set by the data alone, not by the cores, so that sums are taken in the same order everywhere."""
    count = max(1, -(-work // engine.budget.block_work), min(work // _SMALLEST_BLOCK, _ENOUGH_BLOCKS))
    return count + count % 2 if count > 1 else 1


def balanced_cuts(degrees: np.ndarray, engine: Engine) -> np.ndarray:
    """Row boundaries that give each block about the same work."""
    done = np.concatenate([[0], np.cumsum(degrees + ROW_WORK, dtype=np.int64)])
    shares = np.linspace(0, done[-1], block_count(int(done[-1]), engine) + 1)
    return np.unique(np.searchsorted(done, shares)) if len(degrees) else np.zeros(2, np.int64)


def stack(pieces: Sequence[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], csr_array):
        return vstack(pieces, format="csr")
    return pa.concat_arrays(pieces) if isinstance(pieces[0], pa.Array) else np.concatenate(pieces)


def _pick(value: Any, rows: np.ndarray) -> Any:
    if isinstance(value, np.ndarray):
        return value.take(rows, axis=0)
    return value[rows] if isinstance(value, csr_array) else value.take(rows)


class Blocks(Generic[T]):
    """Block i holds rows cuts[i] to cuts[i + 1]. Blocks are never changed in place.

    The driver starts tasks with `map`, `sum`, `map_sum` and `collect`. Each calls its function with block i of
    this matrix and block i of every `aligned` one. A task reads any other matrix that its function closes over
    with `touched`, `take`, `chunks` or `whole`.
    """

    def __init__(self, engine: Engine, cuts: np.ndarray, parts: Sequence[Part]) -> None:
        self.engine, self.cuts, self.parts = engine, cuts, parts
        self._whole: T | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocks, (self.engine, self.cuts, self.parts)

    @classmethod
    def of(cls, engine: Engine, cuts: np.ndarray, value: Any) -> Self:
        """Cut up a value that is already in this process."""
        blocks = cls(engine, cuts, engine.keep([value[start:stop] for start, stop in pairwise(cuts)]))
        if isinstance(blocks.parts[0], Held):
            blocks._whole = value
        return blocks

    @staticmethod
    def build(engine: Engine, cuts: np.ndarray, make: Callable[[int], Any]) -> "Blocks[Any]":
        """Block i is make(i)."""
        return _build(engine, cuts, lambda index: (make(index), 0))[0]

    def __len__(self) -> int:
        return int(self.cuts[-1])

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(part.size for part in self.parts)

    def map(self, function: Callable[..., Any], *aligned: "Blocks[Any]") -> "Blocks[Any]":
        return self.build(self.engine, self.cuts, self._task(function, aligned))

    def collect(self, function: Callable[..., R], *aligned: "Blocks[Any]") -> list[R]:
        """One small result per block."""
        return self.engine.run(self._task(function, aligned), len(self.parts))

    def sum(self, function: Callable[..., Any], *aligned: "Blocks[Any]") -> Any:
        """The total of a number or a small array, or of a tuple of them."""
        return _total(self.collect(function, *aligned))

    def map_sum(self, function: Callable[..., tuple[Any, Any]], *aligned: "Blocks[Any]") -> tuple["Blocks[Any]", Any]:
        """`map` and `sum` in one pass: the function returns (new block, small result)."""
        return _build(self.engine, self.cuts, self._task(function, aligned))

    def map_named(self, function: Callable[..., dict[str, Any]], *aligned: "Blocks[Any]") -> dict[str, "Blocks[Any]"]:
        """Several `map`s in one pass: the function returns a new block under each name."""
        engine, make = self.engine, self._task(function, aligned)
        kept = engine.run(
            lambda index: {name: engine.keep([block])[0] for name, block in make(index).items()}, len(self.parts)
        )
        for parts in kept:
            for part in parts.values():
                engine.adopt(part)
        return {name: Blocks(engine, self.cuts, [parts[name] for parts in kept]) for name in kept[0]}

    def numbers(self) -> "Blocks[range]":
        """Each block's row numbers, to align with any matrix of these cuts."""
        return Blocks(self.engine, self.cuts, [Held(range(start, stop)) for start, stop in pairwise(self.cuts)])

    def block(self, index: int) -> T:
        return self.parts[index].get()

    @property
    def is_broadcast(self) -> bool:
        return self._whole is not None or self.size <= self.engine.budget.broadcast_bytes

    def whole(self) -> T:
        """All rows. For tasks, and only for vectors or under a stated bound."""
        with self._lock:
            if self._whole is None:
                self._whole = stack([part.get() for part in self.parts])
            return self._whole

    def take(self, rows: np.ndarray) -> T:
        """The given rows, in the given order. Reads only the blocks that hold them, one at a time."""
        if self._whole is not None:
            return _pick(self._whole, rows)
        if (rows[1:] < rows[:-1]).any():
            distinct, places = np.unique(rows, return_inverse=True)
            return _pick(self.take(distinct), places)
        bounds = np.searchsorted(rows, self.cuts)
        holders = np.flatnonzero(np.diff(bounds)).tolist() if len(rows) else [0]
        others = ((self.block(i), rows[bounds[i] : bounds[i + 1]] - self.cuts[i]) for i in holders)
        first = next(others)
        sources: Iterator[tuple[Any, np.ndarray]] = chain([first], others)
        if isinstance(first[0], np.ndarray):
            return cast(T, gathered(sources, first[0], len(rows)))
        return stack([_pick(*source) for source in sources])

    def touched(self, pattern: csr_array) -> tuple[csr_array, T]:
        """(P, Y) with P·Y = pattern·self, and P's entries in the order of the pattern's."""
        if self.is_broadcast:
            return pattern, self.whole()
        rows, places = renumbered(pattern.indices, len(self))
        return csr_array((pattern.data, places, pattern.indptr), shape=(pattern.shape[0], len(rows))), self.take(rows)

    def chunks(self) -> Iterator[tuple[int, T]]:
        """All rows as (first row number, rows), in pieces that fit a task."""
        if self.is_broadcast:
            yield 0, self.whole()
        else:
            yield from ((int(start), part.get()) for start, part in zip(self.cuts, self.parts, strict=False))

    def _task(self, function: Callable[..., R], aligned: Sequence["Blocks[Any]"]) -> Callable[[int], R]:
        if not all(np.array_equal(other.cuts, self.cuts) for other in aligned):
            raise ValueError("aligned matrices must have the same cuts")
        sources = [blocks.parts for blocks in (self, *aligned)]
        return lambda index: function(*(parts[index].get() for parts in sources))


Dense = Blocks[np.ndarray]


def _build(engine: Engine, cuts: np.ndarray, make: Callable[[int], tuple[Any, Any]]) -> tuple[Blocks[Any], Any]:
    def task(index: int) -> tuple[Part, Any]:
        block, small = make(index)
        return engine.keep([block])[0], small

    parts, smalls = zip(*engine.run(task, len(cuts) - 1), strict=True)
    for part in parts:
        engine.adopt(part)
    return Blocks(engine, cuts, parts), _total(smalls)


def _total(values: Sequence[Any]) -> Any:
    if isinstance(values[0], tuple):
        return tuple(_total(column) for column in zip(*values, strict=True))
    return reduce(operator.add, values)


def exchange(engine: Engine, senders: int, send: Callable[[int], Sequence[Any]]) -> Callable[[int], list[Any]]:
    """All to all: send(i) gives one piece per receiver. Returns the function that gives receiver j its pieces."""
    sent = engine.run(lambda index: engine.keep(send(index)), senders)
    for pieces in sent:
        engine.adopt(pieces[0])
    return lambda receiver: [pieces[receiver].get() for pieces in sent]
