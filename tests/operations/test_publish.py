import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from hypothesis import example, given
from hypothesis import strategies as st

from recsys_spark.errors import InputError, UserError
from recsys_spark.location import Location
from recsys_spark.secrets import expand
from recsys_spark.stages.manifest import ModelSummary
from recsys_spark.stages.publish import publish, record_failure
from recsys_spark.warehouse.layout import HISTORY_TABLES, LIVE_TABLES, open_warehouse, report_file
from recsys_spark.warehouse.lease import LogLease, lease
from recsys_spark.warehouse.publisher import SPARK_ROWS
from recsys_spark.warehouse.tables import read_live, write_table
from tests.operations.nights import put


def test_the_first_release_makes_every_table_with_the_default_protocol(nights):
    nights.publish(0)
    for name in (*LIVE_TABLES, *HISTORY_TABLES, "releases"):
        table = DeltaTable(str(nights.warehouse / name))
        assert (table.protocol().min_reader_version, table.protocol().min_writer_version) == (1, 2)
        assert "run_id" in pa.schema(table.schema().to_arrow()).names


def test_publishing_twice_changes_nothing(nights):
    publish(nights.publish(0))
    assert nights.statuses() == ["live"]
    assert (len(nights.rows("recommendations")), len(nights.rows("metrics"))) == (6, 2)


def test_path_weights_and_losses_reach_their_table_and_the_report(nights):
    run = nights.stage(0)
    summary = ModelSummary(settings={}, losses=[2, 1], path_weights={"item-brand-item": 0.25})
    (run.folder / "models" / "paths" / "summary.json").write_json(summary.model_dump())
    publish(run)
    assert nights.rows("path_weights") == [
        {"model": "paths", "path": "item-brand-item", "weight": 0.25, "run_id": "night-0"}
    ]
    page = report_file(nights.warehouse, run.run_id).read().to_pybytes().decode()
    assert all(text in page for text in ("paths: item-brand-item", "Loss by iteration", "largest circles"))


def test_a_backfill_never_replaces_a_newer_release(nights):
    nights.publish(7)
    nights.publish(0, rows=10, force=True)
    assert nights.statuses() == ["backfill", "live"]
    assert nights.served_from() == {"night-7"}


@pytest.mark.parametrize(("id_type", "seven"), [("int", 7), ("decimal(9,0)", Decimal(7))])
def test_ids_that_do_not_fit_the_column_are_left_out_and_reported(nights, id_type, seven):
    nights.publish(0, users=("7", "007", "guest", "4294967297"), id_type=id_type)
    assert [row["user"] for row in nights.rows("recommendations")] == [seven] * 3
    assert sum("left out" in row["reason"] for row in nights.rows("rejects")) == 3
    for user, rows in (("7", 3), ("007", 0), ("guest", 0)):
        assert len(read_live(nights.warehouse, "recommendations", [("user", "=", user)])) == rows


def test_spark_and_delta_rs_take_turns_on_one_table(nights, spark):
    many = {"users": list(map(str, range(SPARK_ROWS))), "id_type": "bigint", "start_spark": lambda: spark}
    schemas = []
    for night, options in enumerate([many, {"users": ("1", "2"), "id_type": "bigint"}, many]):
        nights.publish(night, **options)
        table = DeltaTable(str(nights.warehouse / "recommendations"))
        assert ("Spark" in next(iter(table.history(1)))["engineInfo"]) == (options is many)
        assert (table.protocol().min_reader_version, table.protocol().min_writer_version) == (1, 2)
        schemas.append(table.schema().to_json())
        assert nights.command("prune") == 0
    assert len(set(schemas)) == 1
    assert spark.read.format("delta").load(str(nights.warehouse / "recommendations")).count() == 3 * SPARK_ROWS
    assert nights.served_from() == {"night-2"}


def test_a_failure_is_recorded_without_its_secret(nights, monkeypatch):
    nights.publish(0)
    monkeypatch.setenv("SHOP_PASSWORD", "hunter2-xyz")
    run = nights.open(1)
    put(run, "rejects", [{"input": "ratings", "reason": "no user", "row": "{}"}])
    record_failure(run, RuntimeError(f"cannot log in with {expand('${SHOP_PASSWORD}')}\n  at a long trace"))
    failed = next(row for row in nights.rows("releases") if row["status"] == "failed")
    assert failed["reason"] == "cannot log in with ${SHOP_PASSWORD}"
    assert "night-1" in {row["run_id"] for row in nights.rows("rejects")}
    assert "no user" in report_file(nights.warehouse, "night-1").read().to_pybytes().decode()
    assert nights.served_from() == {"night-0"}


def interrupt(nights, night):
    """Leave a publication half done, by making one of its tables unwritable for a while."""
    run = nights.stage(night)
    file = run.staged("similar") / "part.parquet"
    whole = file.read_parquet()
    file.write_parquet(whole.drop_columns("score"))
    with pytest.raises(Exception, match="score") as failure:
        publish(run)
    record_failure(run, failure.value)
    file.write_parquet(whole)
    assert len(nights.served_from()) == 2
    return run


@pytest.mark.parametrize(
    ("then", "live"),
    [
        (lambda nights, run: publish(run), "night-1"),
        (lambda nights, run: nights.command("prune"), "night-1"),
        (lambda nights, run: nights.command("erase", "--user", "bob"), "night-1"),
        (lambda nights, run: nights.command("rollback"), "night-0"),
        (lambda nights, run: nights.publish(2), "night-2"),
        (lambda nights, run: nights.publish(-1), "night-1"),
    ],
    ids=["rerun", "prune", "erase", "rollback", "next night", "backfill"],
)
def test_the_next_writer_settles_an_interrupted_publication(nights, then, live):
    nights.publish(0)
    then(nights, interrupt(nights, 1))
    assert nights.served_from() == {live}
    assert [row["run_id"] for row in nights.rows("releases") if row["status"] in ("live", "publishing")] == [live]


def test_kill_9_while_publishing_leaves_whole_tables_and_the_rerun_finishes(nights):
    nights.publish(0)
    run = nights.stage(1, items=("x", "y"))
    script = (
        "import sys, threading; from pathlib import Path; from tests.operations.nights import *\n"
        "import recsys_spark.warehouse.publisher as publisher; publisher.SPARK_ROWS = 4\n"
        "def hang(): print(flush=True); threading.Event().wait()\n"
        "publish(Nights(Path(sys.argv[1])).open(1, start_spark=hang))"
    )
    command = [sys.executable, "-c", script, nights.file.parent]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as driver:
        driver.stdout.readline()
        driver.kill()
    assert nights.statuses() == ["live", "publishing"]
    assert len(nights.rows("recommendations")) == 6
    publish(run)
    assert nights.statuses() == ["superseded", "live"]
    assert nights.served_from() == {"night-1"}


def test_runs_on_one_warehouse_never_interleave(nights):
    runs = [nights.stage(night) for night in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish, runs))
    assert nights.served_from() == {"night-3"}
    assert nights.statuses().count("live") == 1
    assert len(nights.rows("metrics")) == 8


def test_a_killed_holder_frees_the_lease(nights):
    open_warehouse(nights.warehouse)
    hold = (
        "import sys; from recsys_spark.location import Location; from recsys_spark.warehouse.lease import lease\n"
        "with lease(Location(sys.argv[1])): print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, str(nights.warehouse)], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(UserError, match="still writing"), lease(nights.warehouse, wait_seconds=0):
            pass
        holder.kill()
    nights.publish(0)
    assert nights.statuses() == ["live"]


def test_the_log_lease_has_one_holder_and_outlives_a_silent_one(tmp_path):
    place = Location.of(tmp_path / "lease")
    contenders = [LogLease(place, seconds=600) for _ in range(4)]
    together = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        taken = list(pool.map(lambda one: (together.wait(), one.try_take())[1], contenders))
    assert taken.count(True) == 1
    contenders[taken.index(True)].give_up()

    silent, impatient = LogLease(place, seconds=600), LogLease(place, seconds=0.2)
    assert silent.try_take()
    assert not impatient.try_take()
    while not impatient.try_take():
        time.sleep(0.05)
    with pytest.raises(UserError, match="took over"):
        silent.confirm()
    silent.give_up()
    impatient.confirm()
    impatient.give_up()


def test_other_formats_and_strangers_tables_are_left_alone(nights, tmp_path):
    (nights.warehouse / "_format.json").write_json({"version": 99})
    with pytest.raises(InputError, match="format 99"):
        open_warehouse(nights.warehouse)
    (tmp_path / "lake" / "metrics").mkdir(parents=True)
    with pytest.raises(InputError, match="already holds 'metrics'"):
        open_warehouse(Location.of(tmp_path / "lake"))


@given(st.lists(st.text(st.sampled_from("a'\"\\%_; -é\n"), max_size=6), min_size=2, max_size=5, unique=True))
@example(["'; DROP TABLE labels; --", "' OR ''='", "a\\'", "a''b", "a\\"])
def test_filters_treat_text_as_text(tmp_path_factory, ids):
    warehouse, rows = Location.of(tmp_path_factory.mktemp("text")), pa.table({"id": ids})
    write_table(warehouse, "labels", rows.schema, [rows])
    for id_ in ids:
        assert read_live(warehouse, "labels", [("id", "=", id_)])["id"].to_pylist() == [id_]
