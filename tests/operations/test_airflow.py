"""Airflow reads its configuration on import, so each test runs its script in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from deltalake import DeltaTable

from recsys_spark.airflow.local import prepare
from recsys_spark.location import Location
from recsys_spark.warehouse.layout import report_file
from recsys_spark.warehouse.releases import Releases
from tests.operations.tiny import tiny_pipeline
from tests.standalone import free_port, standalone

SECRET = "s3cret-value-9"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("airflow")
    return prepare(folder, folder, free_port(), "local[1]")


@pytest.fixture
def airflow(home, tmp_path):
    """Runs a DAG file as a script. Returns its `result`, and everything that it logged."""

    def run(script, **environment):
        file, result = tmp_path / "dags" / "script.py", tmp_path / "result.json"
        file.parent.mkdir(exist_ok=True)
        ending = (
            f"\nif __name__ == '__main__':\n    import json\n    open({str(result)!r}, 'w').write(json.dumps(result()))"
        )
        file.write_text(dedent(script) + ending)
        environment = home | {"AIRFLOW__CORE__DAGS_FOLDER": str(file.parent), "SHOP_SECRET": SECRET} | environment
        done = subprocess.run([sys.executable, file], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return json.loads(result.read_text()), done.stdout + done.stderr

    return run


def test_each_file_gets_a_dag_and_a_broken_one_hides_no_other(airflow, tmp_path):
    good = tiny_pipeline(tmp_path)
    (tmp_path / "misspelt.toml").write_text(good.read_text().replace("[ratings]", "[ratngs]"))
    (tmp_path / "never.toml").write_text(f'schedule = "at dawn"\n{good.read_text()}')
    dags, _ = airflow(
        f"""
        from airflow.dag_processing.dagbag import DagBag

        def result():
            bag = DagBag({str(Path(__file__).parents[2] / "dags")!r})
            assert not bag.import_errors, bag.import_errors
            return {{name: [dag.description, dag.task_ids] for name, dag in bag.dags.items()}}
        """,
        RECSYS_PIPELINES=str(tmp_path),
    )
    assert {"ingest", "train", "evaluate", "recommend", "publish"} <= set(dags["recsys_shop"][1])
    assert dags["recsys-maintenance"][1] == ["prune_shop"]
    assert dags["recsys_never"][1] == dags["recsys_misspelt"][1] == ["broken_pipeline_file"]
    assert "did you mean 'ratings'" in dags["recsys_misspelt"][0]


def test_a_manual_run_submits_every_job_to_a_standalone_cluster(airflow, tmp_path):
    file = tiny_pipeline(tmp_path, placement="cluster")
    file.write_text(
        file.read_text() + '[spark]\n"spark.shop.login" = "${SHOP_SECRET}"\n"spark.driver.x" = "${SHOP_SECRET}"'
    )
    with standalone(tmp_path / "cluster") as cluster:
        states, log = airflow(
            f"""
            from recsys_spark.airflow.dags import pipeline_dags

            globals().update(dags := pipeline_dags({str(tmp_path)!r}, retries=0))

            def result():
                return [dags[name].test(logical_date=None).state for name in ("recsys_shop", "recsys-maintenance")]
            """,
            AIRFLOW_CONN_SPARK_DEFAULT=json.dumps({"conn_type": "spark", "host": cluster.url}),
        )
        assert states == ["success", "success"], log[-8000:]
        assert all("shop" in cluster.log(f"worker-{number}") for number in range(2))
    assert SECRET not in log

    warehouse = Location.of(tmp_path / "warehouse")
    assert DeltaTable(str(warehouse / "recommendations")).count() == 60 * 10
    assert report_file(warehouse, Releases(warehouse).live.run_id).exists()


def test_refusals_and_bad_input_are_not_retried(airflow, nights):
    nights.publish(0)
    refused = nights.stage(1, rows=500)
    plan = {"file": str(nights.file), "run_id": refused.run_id, "as_of": refused.as_of.isoformat(), "force": False}
    tasks, log = airflow(
        f"""
        from datetime import timedelta
        from airflow.sdk import DAG
        from recsys_spark.airflow.operator import StageOperator
        from recsys_spark.airflow.tasks import pipeline_tasks

        with DAG("theirs", default_args={{"retries": 1, "retry_delay": timedelta(0)}}) as dag:
            pipeline_tasks({str(nights.file)!r}, retry_delay=timedelta(0))
            StageOperator(task_id="refused", stage="publish", plan={plan!r}, conn_id="spark_default")

        def result():
            return {{task.task_id: [task.state, task.try_number] for task in dag.test().get_task_instances()}}
        """
    )
    assert tasks["refused"] == tasks["shop.ingest"] == ["failed", 1]
    assert tasks["shop.publish"][0] == "upstream_failed"
    assert "The run was refused: the gate refused this run: input ratings: 500 rows" in log
    assert "The pipeline file or an input is wrong" in log
    assert nights.served_from() == {"night-0"}
