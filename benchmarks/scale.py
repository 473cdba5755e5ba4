"""10M and then 100M ratings over one catalogue, on a standalone cluster of two workers: time and peak memory."""

import shutil
import subprocess
import time
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil
import tomli_w

from benchmarks.harness import PROGRAM, Options, print_table, task_seconds
from recsys_spark.synthetic import write_dataset
from tests.standalone import standalone

ITEMS = 200_000
SETTINGS = {
    "models": {
        "als": {"kind": "als", "rank": 32},
        "item_knn": {"kind": "item_knn"},
        "socialmf": {"kind": "socialmf", "feedback": "implicit", "rank": 32},
    },
    "lists": {"default": {"users": "user.user % 10 = 0"}},
    "engine": {"placement": "cluster"},
    "spark": {"spark.driver.memory": "768m", "spark.executor.memory": "1g"},
}


def _resident(roots: Iterable[int]) -> list[int]:
    """The MB that each process holds, with all its descendants."""
    totals = []
    for root in roots:
        totals.append(0)
        with suppress(psutil.Error):
            for process in [psutil.Process(root), *psutil.Process(root).children(recursive=True)]:
                with suppress(psutil.Error):
                    totals[-1] += process.memory_info().rss >> 20
    return totals


def _pipeline(folder: Path, ratings: int) -> Path:
    if not (folder / "pipeline.toml").exists():
        write_dataset(folder, users=ratings // 20, items=ITEMS, ratings=ratings, trust=ratings // 5)
    shutil.rmtree(folder / "warehouse", ignore_errors=True)
    given = tomllib.loads((folder / "pipeline.toml").read_text())
    inputs = {key: given[key] for key in ("warehouse", "ratings", "trust")} | {
        "nodes": {"user": given["nodes"]["user"]}
    }
    (folder / "scale.toml").write_text(tomli_w.dumps(inputs | SETTINGS))
    return folder / "scale.toml"


def _run(file: Path) -> dict[str, float]:
    with standalone(file.parent / "cluster") as cluster:
        started, peaks = time.perf_counter(), [0, 0, 0]
        with subprocess.Popen([PROGRAM, "run", file, "--master", cluster.url]) as driver:
            while driver.poll() is None:
                peaks = list(map(max, peaks, _resident([driver.pid, *(worker.pid for worker in cluster.workers)])))
                time.sleep(0.5)
        if driver.returncode:
            raise RuntimeError(f"the run exited with {driver.returncode}")
    seconds = task_seconds(file.parent / "warehouse") | {"whole run": time.perf_counter() - started}
    timings = {f"{task}, s": value for task, value in seconds.items() if value >= 0.5}
    return timings | {"driver's peak, MB": peaks[0], "a worker's peak, MB": max(peaks[1:])}


def measure(options: Options) -> None:
    sizes = [round(ratings * options.share) for ratings in (10_000_000, 100_000_000)]
    small, large = (_run(_pipeline(options.work / f"scale-{ratings}", ratings)) for ratings in sizes)
    rows = ([name, f"{small[name]:.0f}", f"{large[name]:.0f}", f"{large[name] / small[name]:.1f}x"] for name in small)
    print_table(["Ratings", *(f"{ratings:,}" for ratings in sizes), "Growth"], rows)
