"""The two placements: where a task runs, and where the block that it makes is kept."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import scipy.linalg  # noqa: F401  (loads the BLAS that numba calls, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from recsys_spark.blocks.parts import Held, Part, Stored, store
from recsys_spark.location import Location

if TYPE_CHECKING:
    from pyspark import SparkContext

T = TypeVar("T")
MB = 2**20


@dataclass(frozen=True)
class Budget:
    broadcast_bytes: int = 256 * MB
    """A task takes a matrix whole up to this size. Past it, the task gets only the rows that it touches."""
    task_bytes: int = 2048 * MB
    """What one task may hold, which bounds the methods that train in a single task."""
    block_work: int = 2_000_000
    """The most entries in a block, unless one row has more."""


class Engine(ABC):
    budget: Budget

    @abstractmethod
    def run(self, task: Callable[[int], T], count: int) -> list[T]:
        """[task(0), …, task(count − 1)], side by side. The results reach the driver, so they must be small."""

    @abstractmethod
    def keep(self, values: Sequence[Any]) -> Sequence[Part]:
        """Called in a task: put values where later tasks find them."""

    def adopt(self, part: Part) -> None:  # noqa: B027
        """Called on the driver: free what `part` was kept in once nothing refers to it."""


_thread = threading.local()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def _mark_as_worker() -> None:
    _thread.is_worker = True


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_cores() -> int:
    """Called in a task: how many threads it may use. A lone local task has the machine to itself."""
    return 1 if getattr(_thread, "is_worker", False) else _cores()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), "block", _mark_as_worker)


@dataclass(frozen=True)
class Local(Engine):
    """Threads of this process, with blocks in memory. Inside another engine's task it uses that task's thread."""

    budget: Budget = Budget(broadcast_bytes=2**62)

    def run(self, task: Callable[[int], T], count: int) -> list[T]:
        if count == 1 or getattr(_thread, "is_worker", False):
            return [task(index) for index in range(count)]
        with _blas().limit(limits=1, user_api="blas"):
            return list(_pool().map(task, range(count)))

    def keep(self, values: Sequence[Any]) -> Sequence[Part]:
        return [Held(value) for value in values]


def _on_worker(task: Callable[[int], T], index: int) -> T:
    _mark_as_worker()
    with _blas().limit(limits=1, user_api="blas"):
        return task(index)


class Cluster(Engine):
    """Spark tasks, with blocks in a folder that all of them reach.

    Blocks never pass through the JVM or the driver. Each job starts from files, so there is no lineage to grow,
    and a lost worker costs only the tasks that it was running.
    """

    _BLOCKS_PER_TASK = 8

    def __init__(self, context: "SparkContext", scratch: Location, budget: Budget = Budget()) -> None:
        self._context, self.scratch, self.budget = context, scratch, budget

    def __getstate__(self) -> dict[str, Any]:
        return {"scratch": self.scratch, "budget": self.budget}

    def run(self, task: Callable[[int], T], count: int) -> list[T]:
        # Blocks that share a task share its start-up cost and its copy of whatever is broadcast.
        slots = self._context.defaultParallelism
        tasks = min(count, slots * -(-count // (slots * self._BLOCKS_PER_TASK)))
        return self._context.parallelize(range(count), tasks).map(partial(_on_worker, task)).collect() if count else []

    def keep(self, values: Sequence[Any]) -> Sequence[Part]:
        return store(values, self.scratch)

    def adopt(self, part: Part) -> None:
        if isinstance(part, Stored):
            weakref.finalize(part, part.file.delete)
