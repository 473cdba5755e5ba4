"""What every benchmark shares: its inputs, its clock and its result."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    shared: Path
    """The folder with shapes.py and data/."""
    work: Path
    """Generated inputs are kept here between runs."""
    shapes: tuple[str, ...] = ("tall", "wide")
    share: float = 1.0
    """The share of each shape's users to keep, for a quick look."""

    def parquet(self, shape: str) -> Path:
        whole = self.work / f"{shape}.parquet"
        if not whole.exists():
            self.work.mkdir(parents=True, exist_ok=True)
            subprocess.run([sys.executable, self.shared / "shapes.py", shape, whole], check=True)
        if self.share == 1:
            return whole
        part = self.work / f"{shape}-{self.share}.parquet"
        if not part.exists():
            pairs = pd.read_parquet(whole)
            pairs[pairs.user < self.share * pairs.user.max()].to_parquet(part, index=False)
        return part

    def matrix(self, shape: str) -> csr_array:
        pairs = pd.read_parquet(self.parquet(shape))
        return csr_array((np.ones(len(pairs), np.float32), (pairs.user, pairs.item)))


@dataclass(frozen=True)
class Result:
    """Ours against one peer. Both did the same work in the same run."""

    work: str
    data: str
    peer: str
    our_seconds: float
    peer_seconds: float
    quality: str = ""
    """What the next two measure, such as loss or RMSE."""
    our_quality: float | None = None
    peer_quality: float | None = None


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The shortest wall time of `repeats` calls, and the last result."""
    best = float("inf")
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - started)
    return best, result
