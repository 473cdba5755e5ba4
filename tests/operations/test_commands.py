import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from recsys_spark.errors import Refused
from recsys_spark.stages.publish import publish, record_failure
from recsys_spark.warehouse.erasures import erased
from recsys_spark.warehouse.layout import report_file, run_folders
from tests.operations.nights import put

HOSTILE = "<script>alert(1)</script> [red]=1+1 '; DROP \x1b[2J"


def ranked(nights, table, column="item", **where):
    rows = [row for row in nights.rows(table) if where.items() <= row.items()]
    return sorted((row["rank"], row[column]) for row in rows)


def files_that_mention(nights, text):
    def content(file):
        return str(pq.read_table(file).to_pylist()).encode() if file.suffix == ".parquet" else file.read_bytes()

    root = Path(nights.warehouse.uri)
    return {
        file.relative_to(root).parts[0] for file in root.rglob("*") if file.is_file() and text.encode() in content(file)
    }


def test_publish_three_times_clean_up_and_roll_back(nights):
    nights.configure("[retention]\nreleases = 2\nvacuum_hours = 0")
    for night in range(3):
        nights.publish(night)
    assert nights.command("prune", "--dry-run") == 0
    assert len(run_folders(nights.warehouse)) == 3
    assert nights.command("prune") == 0
    assert [folder.name for folder in run_folders(nights.warehouse)] == ["night-1", "night-2"]
    assert len(list(Path(nights.warehouse.uri, "popular").glob("*.parquet"))) == 1

    assert nights.command("rollback") == 0
    assert nights.served_from() == {"night-1"}
    assert nights.statuses() == ["superseded", "live", "rolled_back"]
    assert nights.command("rollback") == nights.command("rollback", "--to", "night-0") == 2
    assert nights.command("rollback", "--to", "night-2") == 0
    assert nights.served_from() == {"night-2"}


def test_a_hold_refuses_the_next_night_until_it_is_lifted(nights):
    nights.publish(0)
    nights.publish(1)
    assert nights.command("rollback", "--hold") == 0
    run = nights.stage(2)
    with pytest.raises(Refused, match="held"):
        publish(run)
    assert nights.command("rollback", "--lift-hold") == 0
    publish(run)
    assert nights.served_from() == {"night-2"}


def test_neither_an_erased_user_nor_a_withdrawn_item_comes_back(nights):
    nights.publish(0)
    nights.publish(1)
    run = nights.stage(2, items=("b", "c"))
    put(run, "withdrawn", [{"list": "default", "item": "a"}])
    publish(run)
    assert nights.command("erase", "--user", "ann") == 0
    assert erased(nights.warehouse) == {"user": {"ann"}}
    for night in (2, 1, 0):
        assert nights.served_from() == {f"night-{night}"}
        assert {row["user"] for row in nights.rows("recommendations")} == {"bob"}
        assert nights.rows("circles") == []
        lists = [ranked(nights, "recommendations"), ranked(nights, "popular"), ranked(nights, "similar", "target")]
        assert lists == [[(1, "b"), (2, "c")]] * 3
        nights.command("rollback")

    assert nights.command("rollback", "--to", "night-0", "--restore-items") == 0
    assert ranked(nights, "recommendations") == [(1, "a"), (2, "b"), (3, "c")]


def test_an_erased_item_leaves_lists_and_reasons_but_not_the_user_of_the_same_name(nights):
    nights.publish(0, users=("7", "8"), items=("7", "x", "y"))
    assert nights.command("erase", "--item", "7") == 0
    assert (
        ranked(nights, "recommendations", user="7")
        == ranked(nights, "recommendations", user="8")
        == [(1, "x"), (2, "y")]
    )
    assert {(row["reason"], row["reason_item"]) for row in nights.rows("recommendations")} == {
        ("Recommended for you", None)
    }


def test_an_erased_user_leaves_every_file_after_the_retention_time(nights, capsys):
    gone = "aa-forget-me"
    for night in range(2):
        nights.publish(night, users=(gone, "bob"))
    nights.command("erase", "--user", gone)
    assert nights.command("prune") == 0
    assert {"_runs", "_reports", "rejects", "recommendations"} <= files_that_mention(nights, gone)

    nights.configure("[retention]\nerased_days = 0")
    assert nights.command("prune") == 1
    assert "publish a new release" in capsys.readouterr().err
    nights.publish(2, users=("bob", "cy", gone))
    assert nights.command("prune") == 0
    assert files_that_mention(nights, gone) == {"_erasures"}
    assert nights.served_from() == {"night-2"}


def test_prune_drops_old_failures_and_reports_but_not_a_run_in_progress(nights):
    nights.configure("[retention]\nunpublished_days = 0\nreport_days = 0")
    nights.publish(0)
    record_failure(nights.stage(1), RuntimeError("out of disk"))
    nights.stage(2)
    assert nights.command("prune") == 0
    assert [folder.name for folder in run_folders(nights.warehouse)] == ["night-0", "night-2"]
    assert [file.name for file in (nights.warehouse / "_reports").children()] == ["night-0.html"]
    assert {row["run_id"] for row in nights.rows("rejects")} == {"night-0"}
    assert {row["run_id"] for row in nights.rows("metrics")} == {"night-0", "night-1"}


def test_status_names_how_to_resume(nights, capsys):
    assert nights.command("status") == 2
    nights.publish(0)
    record_failure(nights.stage(1), RuntimeError("out of disk"))
    nights.stage(2)
    assert nights.command("status") == 0
    out = capsys.readouterr().out
    assert "Live: night-0" in out
    assert "out of disk" in out
    assert all(f"recsys-spark run {nights.file} --run-id night-{night}" in out for night in (1, 2))
    nights.command("status", "--json")
    assert json.loads(capsys.readouterr().out)["unfinished"] == ["night-2"]


def test_titles_stay_text_in_the_terminal_and_the_report(nights, capsys):
    run = nights.stage(0, users=(HOSTILE, "bob"))
    put(run, "labels", [{"node_type": "item", "id": "a", "label": HOSTILE}])
    put(run, "circles", [{"model": "m", "category": HOSTILE, "truster": "x", "trustee": "y", "weight": 1.0}])
    publish(run)
    assert nights.command("show", HOSTILE) == 0
    out = capsys.readouterr().out
    assert out.count(HOSTILE.replace("\x1b", "\\x1b")) == 2
    assert "\x1b" not in out
    assert "no list" not in out

    page = report_file(nights.warehouse, run.run_id).read().to_pybytes().decode()
    assert "<script>alert" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt; [red]=1+1" in page
    assert r"\u0026lt;script" in page  # escaped for plotly.js too


def test_show_gives_strangers_the_popular_list(nights, capsys):
    nights.publish(0)
    assert nights.command("show", "bob", "stranger", "--json") == 0
    rows = json.loads(capsys.readouterr().out)
    assert [(row["user"], row["source"]) for row in rows] == [("bob", "als")] * 3 + [("stranger", "popular")] * 3
    assert nights.command("show", "--list", "defualt") == 2


def test_reading_commands_load_neither_spark_nor_the_models(nights):
    nights.publish(0)
    script = (
        "import sys; from recsys_spark.cli.main import main\n"
        "assert main(['show', sys.argv[1]]) == main(['status', sys.argv[1]]) == 0\n"
        "assert not {'pyspark', 'numba', 'scipy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, nights.file], check=True, capture_output=True)
