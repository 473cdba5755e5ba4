"""PostgreSQL in, S3 out, both real and on loopback. Needs `initdb` and SeaweedFS's `weed` on the PATH."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from tests.operations.tiny import MODEL, tiny_ratings
from tests.standalone import HOST, free_port, kill, wait_until

pytestmark = pytest.mark.skipif(not (shutil.which("initdb") and shutil.which("weed")), reason="needs initdb and weed")

USERS = 1100  # enough rows for Spark to write the table


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(name, command, **options):
            log = stack.enter_context((tmp_path / f"{name}.log").open("w"))
            stack.callback(kill, subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **options))

        yield start


@pytest.fixture
def postgres(start):
    """The port and password of a server with a `ratings` table."""
    port, password = free_port(), secrets.token_hex(12)
    with TemporaryDirectory() as folder:
        owner = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL does not run as root
            shutil.chown(folder, "nobody")
            owner["user"] = "nobody"
        Path(folder, "password").write_text(password)
        create = ["initdb", "-D", "data", "-U", "shop", "-A", "scram-sha-256", "--pwfile=password", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, **owner)
        start("postgres", ["postgres", "-D", "data", "-h", HOST, "-p", str(port), "-k", ""], **owner)
        server = ["-h", HOST, "-p", str(port), "-U", "shop", "-d", "postgres"]
        wait_until(lambda: subprocess.run(["pg_isready", "-q", *server]).returncode == 0, "PostgreSQL")
        load = ["-c", "create table ratings (buyer bigint, item bigint)", "-c", r"\copy ratings from pstdin csv"]
        rows = tiny_ratings(USERS).to_csv(header=False, index=False).encode()
        subprocess.run(["psql", *server, *load], input=rows, env=os.environ | {"PGPASSWORD": password}, check=True)
        yield port, password


@pytest.fixture
def s3(start, tmp_path, monkeypatch):
    """A store with the bucket `lake`, which the environment points at."""
    key, secret, port = secrets.token_hex(8), secrets.token_hex(16), free_port()
    identity = {"name": "shop", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (tmp_path / "store").mkdir()
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    options = [
        f"-s3.port={port}",
        f"-s3.port.grpc={free_port()}",
        "-s3.port.iceberg=0",
        f"-s3.config={tmp_path}/s3.json",
    ]
    private = [f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"]
    start(
        "weed",
        ["weed", "server", "-dir=.", "-volume.max=32", "-s3", *private, *ports, *options],
        cwd=tmp_path / "store",
    )
    wait_until(lambda: "Start Seaweed S3 API Server" in (tmp_path / "weed.log").read_text(), "SeaweedFS")

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    endpoint = f"http://{HOST}:{port}"
    settings = {"ACCESS_KEY_ID": key, "SECRET_ACCESS_KEY": secret, "REGION": "us-east-1", "ENDPOINT_URL": endpoint}
    for name, value in (settings | {"ALLOW_HTTP": "true", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    store = fs.S3FileSystem(
        access_key=key, secret_key=secret, region="us-east-1", endpoint_override=endpoint, allow_bucket_creation=True
    )
    store.create_dir("lake")
    return store, secret


def test_from_postgres_to_s3_without_leaking_a_credential(postgres, s3, tmp_path, monkeypatch):
    (port, password), (store, secret) = postgres, s3
    file, printed = tmp_path / "shop.toml", []
    file.write_text(
        'warehouse = "s3a://lake/shop"\n[ratings]\ntable = "ratings"\ncolumns = { user = "buyer" }\n'
        f'url = "jdbc:postgresql://{HOST}:{port}/postgres?user=shop&password=${{SHOP_PASSWORD}}"\n'
        f"{MODEL}[retention]\nvacuum_hours = 0\n"
    )

    def command(name, *options, status=0):
        program = Path(sys.executable).with_name("recsys-spark")
        done = subprocess.run([program, name, file, *options], capture_output=True, text=True)
        printed.append(done.stdout + done.stderr)
        assert done.returncode == status, printed[-1]
        return done.stdout

    wrong = secrets.token_hex(12)
    monkeypatch.setenv("SHOP_PASSWORD", wrong)
    command("run", status=2)
    monkeypatch.setenv("SHOP_PASSWORD", password)
    command("run", "--run-id", "first")
    command("run", "--run-id", "second")
    command("erase", "--user", "7")
    command("prune")
    command("rollback")
    status = json.loads(command("status", "--json"))
    assert [run["status"] for run in status["runs"]] == ["failed", "live", "rolled_back"]
    shown = json.loads(command("show", "7", "8", "--json"))
    assert {row["run_id"] for row in shown} == {"first"}
    assert {row["user"] for row in shown if "no list" not in row["reason"]} == {8}

    for entry in store.get_file_info(fs.FileSelector("lake/shop", recursive=True)):
        if entry.is_file:
            content = store.open_input_file(entry.path).read()
            is_table = entry.extension == "parquet"
            printed.append(str(pq.read_table(pa.BufferReader(content)).to_pylist() if is_table else content))
    assert not [text for text in printed if password in text or wrong in text or secret in text]
