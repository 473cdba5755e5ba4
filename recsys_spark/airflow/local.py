"""Starts an Airflow scheduler and UI on loopback, with a DAG for each pipeline file in a folder."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from recsys_spark.cli.demo import write_demo
from recsys_spark.errors import UserError

_HOST = "127.0.0.1"
_AIRFLOW = [sys.executable, "-m", "airflow"]
_COMPONENTS = (["api-server"], ["dag-processor"], ["scheduler", "--skip-serve-logs"])
_DAG_FILE = """from recsys_spark.airflow.dags import pipeline_dags

globals().update(pipeline_dags({folder!r}))
"""


def prepare(home: Path, pipelines: Path, port: int, master: str) -> dict[str, str]:
    """Set up or update an Airflow home. Returns the environment in which Airflow commands use it."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / "dags").mkdir(exist_ok=True)
    (home / "dags" / "recsys.py").write_text(_DAG_FILE.format(folder=str(pipelines.resolve())))
    passwords = home / "passwords.json"
    if not passwords.exists():
        passwords.touch(mode=0o600)
        passwords.write_text(json.dumps({"admin": secrets.token_urlsafe(12)}))
    address = f"http://{_HOST}:{port}"
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
        "AIRFLOW_HOME": str(home.resolve()),
        "AIRFLOW__API__HOST": _HOST,
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": address,
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{address}/execution/",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__PARALLELISM": "2",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(passwords.resolve()),
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": master}),
    }
    with (home / "migrate.log").open("w") as log:
        if subprocess.run([*_AIRFLOW, "db", "migrate"], env=environment, stdout=log, stderr=log).returncode:
            raise UserError(f"Airflow's database could not be set up; see {log.name}")
    return environment


@contextmanager
def running(environment: dict[str, str]) -> Iterator[list[subprocess.Popen[bytes]]]:
    """The components, once the UI answers. `airflow standalone` would listen on every interface."""
    home, port = Path(environment["AIRFLOW_HOME"]), int(environment["AIRFLOW__API__PORT"])
    if _answers(port):
        raise UserError(f"port {port} is in use; choose another with --port")
    with ExitStack() as stack:
        processes = []
        for command in _COMPONENTS:
            log = stack.enter_context((home / f"{command[0]}.log").open("w"))
            processes.append(
                subprocess.Popen([*_AIRFLOW, *command], env=environment, stdout=log, stderr=log, start_new_session=True)
            )
            stack.callback(_stop, processes[-1])
        while not _answers(port):
            _watch(processes, home)
        yield processes


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _watch(processes: list[subprocess.Popen[bytes]], home: Path) -> None:
    time.sleep(0.5)
    for (name, *_), process in zip(_COMPONENTS, processes, strict=True):
        if process.poll() is not None:
            raise UserError(f"Airflow's {name} stopped; see {home / name}.log")


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(20)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("pipelines", nargs="?", type=Path, help="a folder of pipeline files (default: the demo)")
    parser.add_argument("--home", type=Path, default=Path(".airflow"), help="Airflow's files (default: .airflow)")
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--master", default="local[*]", help="a Spark master URL (default: this machine)")
    arguments = parser.parse_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        pipelines = arguments.pipelines or write_demo(Path("demo")).parent
        if not pipelines.is_dir():
            raise UserError(f"{pipelines} is not a folder; name the one that holds the pipeline files")
        print("Starting Airflow", flush=True)
        with running(prepare(arguments.home, pipelines, arguments.port, arguments.master)) as processes:
            print(f"Airflow is at http://{_HOST}:{arguments.port}. Stop it with Ctrl-C.")
            print(f"Log in as admin, with the password in {arguments.home / 'passwords.json'}", flush=True)
            while True:
                _watch(processes, arguments.home)
    except UserError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("Airflow has stopped.")


if __name__ == "__main__":
    main()
