"""What every benchmark shares: its inputs, its clock and its result."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

T = TypeVar("T")
PROGRAM = Path(sys.executable).with_name("recsys-spark")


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


def call(*command: object) -> str:
    """Run a program, and return what it printed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stderr[-3000:]}")
    return done.stdout


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def task_seconds(warehouse: Path) -> dict[str, float]:
    """Of the latest run, in the order in which its tasks ended."""
    run = max((warehouse / "_runs").iterdir(), key=lambda folder: (folder / "manifest.json").stat().st_mtime)
    records = sorted((run / "done").glob("*.json"), key=lambda file: file.stat().st_mtime_ns)
    return {file.stem: json.loads(file.read_text())["seconds"] for file in records}


def _row(result: Result) -> str:
    ratio = result.peer_seconds / result.our_seconds
    quality = result.quality
    if result.our_quality is not None and result.peer_quality is not None:
        quality += f" {result.our_quality:.4f} / {result.peer_quality:.4f}"
    cells = result.work, result.data, result.peer, f"{result.our_seconds:.2f}", f"{result.peer_seconds:.2f}"
    return f"| {' | '.join(cells)} | **{ratio:.1f}x** | {quality} |"


def report(name: str, options: Options) -> None:
    """Run one benchmark, and print a table row for each result."""
    for result in import_module(f"benchmarks.{name}").measure(options) or ():
        print(_row(result), flush=True)
