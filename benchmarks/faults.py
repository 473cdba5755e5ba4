"""Kills the driver, and then Spark workers, at random moments of a run.

    python -m benchmarks.faults [--drivers 20] [--workers 5]

Meanwhile a reader checks that every table it sees is the whole of one release. Afterwards the run is resumed, and
must give the lists of a run that was left alone. The exit status is the number of trials that went wrong.
"""

import random
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import pyarrow as pa

from recsys_spark.location import Location
from recsys_spark.warehouse.releases import live_release
from recsys_spark.warehouse.tables import read_live
from tests.operations.tiny import tiny_pipeline
from tests.standalone import Standalone, kill, standalone, wait_until

USERS = 1100
"""Enough for Spark to write `recommendations`, while delta-rs writes `popular`."""
TABLES = {"recommendations": ["user", "rank", "item"], "popular": ["rank", "item"]}
NIGHTS = {"yesterday": "2026-03-01", "tonight": "2026-03-02"}

Fault = Callable[[subprocess.Popen, Path], None]
"""Given the driver, and the folder in which it records finished tasks."""


def contents(warehouse: Path, table: str) -> pa.Table:
    rows = read_live(Location.of(warehouse), table).select([*TABLES[table], "run_id"])
    return rows.sort_by([(column, "ascending") for column in TABLES[table]]).combine_chunks()


class Trials:
    def __init__(self, folder: Path, placement: str, master: str) -> None:
        self.folder, self.master, self.drivers_killed = folder, master, 0
        self.file = tiny_pipeline(folder, USERS, placement)
        self.finish(folder / "yesterday", "yesterday")
        calm = shutil.copytree(folder / "yesterday", folder / "calm")
        started = time.time()
        self.finish(calm, "tonight")
        self.ended = {file.stem: file.stat().st_mtime - started for file in self.done(calm).iterdir()}
        """Seconds into an undisturbed run."""
        self.whole = {table: [contents(folder / "yesterday", table), contents(calm, table)] for table in TABLES}

    def start(self, warehouse: Path, night: str) -> subprocess.Popen:
        options = ["--warehouse", warehouse, "--run-id", night, "--as-of", NIGHTS[night], "--master", self.master]
        with (self.folder / "run.log").open("w") as log:
            command = [Path(sys.executable).with_name("recsys-spark"), "run", self.file, *options]
            return subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)

    def finish(self, warehouse: Path, night: str) -> None:
        if self.start(warehouse, night).wait():
            raise RuntimeError((self.folder / "run.log").read_text()[-3000:])

    def done(self, warehouse: Path) -> Path:
        return warehouse / "_runs" / "tonight" / "done"

    def trial(self, name: str, fault: Fault) -> bool:
        warehouse, stop = shutil.copytree(self.folder / "yesterday", self.folder / "disturbed"), Event()
        with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
            stack.callback(stop.set)
            reads = pool.submit(self.read_until, stop, warehouse)
            driver = self.start(warehouse, "tonight")
            stack.callback(kill, driver)
            fault(driver, self.done(warehouse))
            if (status := driver.wait()) > 0:  # it failed by itself: Spark should survive losing a worker
                print((self.folder / "run.log").read_text()[-3000:])
            self.drivers_killed += status < 0
            tasks = len(list(self.done(warehouse).glob("*.json")))
            self.finish(warehouse, "tonight")
        same = live_release(Location.of(warehouse)) == "tonight" and all(
            contents(warehouse, table).equals(self.whole[table][1]) for table in TABLES
        )
        partial_reads = reads.result().count(False)
        print(
            f"{name}: exit {status} with {tasks} of {len(self.ended)} tasks done; "
            f"{partial_reads} of {len(reads.result())} reads partial; {'same' if same else 'DIFFERENT'} lists",
            flush=True,
        )
        shutil.rmtree(warehouse)
        return same and not partial_reads and status <= 0

    def read_until(self, stop: Event, warehouse: Path) -> list[bool]:
        reads = []
        while not stop.wait(0.2):
            reads += [any(map(contents(warehouse, table).equals, self.whole[table])) for table in TABLES]
        return reads

    def wait_for_moment(self, driver: subprocess.Popen, done: Path, after: str | None, before: str) -> None:
        """Return at a random time between the ends of two tasks."""
        if after:
            wait_until(lambda: (done / f"{after}.json").exists() or driver.poll() is not None, after, 900)
        time.sleep(random.uniform(0, self.ended[before] - self.ended.get(after, 0)))


def kill_driver(trials: Trials, after: str | None, driver: subprocess.Popen, done: Path) -> None:
    trials.wait_for_moment(driver, done, after, "publish")
    kill(driver)


def kill_worker(trials: Trials, cluster: Standalone, driver: subprocess.Popen, done: Path) -> None:
    trials.wait_for_moment(driver, done, "ingest", "recommend")
    kill(random.choice([worker for worker in cluster.workers if worker.poll() is None]))
    cluster.add_workers(1)


def main() -> int:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--drivers", type=int, default=20)
    parser.add_argument("--workers", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random.seed(arguments.seed)
    outcomes = []
    with TemporaryDirectory() as folder:
        if arguments.drivers:
            trials = Trials(Path(folder, "drivers"), "local", "local[2]")
            # A run may end before its moment comes, which counts as no kill.
            while (number := trials.drivers_killed) < arguments.drivers:
                # Starting Spark takes most of so small a run, so two kills in three come after it.
                after = ("recommend", "ingest", None)[number % 3]
                outcomes.append(trials.trial(f"driver {number + 1}", partial(kill_driver, trials, after)))
        if arguments.workers:
            with standalone(Path(folder, "cluster")) as cluster:
                trials = Trials(Path(folder, "workers"), "cluster", cluster.url)
                for number in range(arguments.workers):
                    outcomes.append(trials.trial(f"worker {number + 1}", partial(kill_worker, trials, cluster)))
    print(f"{sum(outcomes)} of {len(outcomes)} trials passed")
    return outcomes.count(False)


if __name__ == "__main__":
    sys.exit(main())
