"""A real standalone Spark master and its workers, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from recsys_spark.runtime.jars import spark_home
from recsys_spark.runtime.java import java_environment

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def kill(process: subprocess.Popen) -> None:
    """kill -9 a process that was started in a session of its own, with its children."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def wait_until(condition, what: str, seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)


class Standalone:
    def __init__(self, folder: Path, stack: ExitStack, cores: int, memory: str) -> None:
        self._folder, self._stack, self._size = folder, stack, ["--cores", str(cores), "--memory", memory]
        port = free_port()
        self.url = f"spark://{HOST}:{port}"
        self.workers: list[subprocess.Popen] = []
        self._start("master", "master.Master", "--port", str(port))
        self._await("master", "I have been elected leader")

    def add_workers(self, count: int) -> None:
        names = [f"worker-{len(self.workers) + index}" for index in range(count)]
        for name in names:
            work = ["--work-dir", str(self._folder / name)]
            self.workers.append(self._start(name, "worker.Worker", *self._size, *work, self.url))
        for name in names:
            self._await(name, "Successfully registered with master")

    def log(self, name: str) -> str:
        return (self._folder / f"{name}.log").read_text()

    def _start(self, name: str, main: str, *options: str) -> subprocess.Popen:
        environment = (
            os.environ
            | java_environment()
            | {
                "SPARK_HOME": spark_home(),
                "SPARK_LOCAL_IP": HOST,
                "SPARK_LOCAL_DIRS": str(self._folder / "local"),
                "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1",
                "PYSPARK_PYTHON": sys.executable,
            }
        )
        command = [f"{spark_home()}/bin/spark-class", f"org.apache.spark.deploy.{main}", "--host", HOST]
        with (self._folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [*command, "--webui-port", "0", *options],
                env=environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._stack.callback(kill, process)
        return process

    def _await(self, name: str, line: str) -> None:
        wait_until(lambda: line in self.log(name), f"the {name}; see {self._folder}")


@contextmanager
def standalone(folder: Path, workers: int = 2, cores: int = 1, memory: str = "4g") -> Iterator[Standalone]:
    """Logs and work folders go under `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        cluster = Standalone(folder, stack, cores, memory)
        cluster.add_workers(workers)
        yield cluster
