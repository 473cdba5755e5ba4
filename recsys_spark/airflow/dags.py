"""A nightly DAG for each pipeline file in a folder, and one DAG that tidies their warehouses."""

import logging
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, CronTriggerTimetable, DeadlineAlert, DeadlineReference, Param, SyncCallback, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from recsys_spark.airflow.tasks import TASK_DEFAULTS, add_stages
from recsys_spark.config.load import load_pipeline
from recsys_spark.errors import InputError
from recsys_spark.location import Location
from recsys_spark.secrets import redact

log = logging.getLogger(__name__)

_COMMON: dict[str, Any] = {
    "start_date": datetime(2000, 1, 1, tzinfo=UTC),
    "auto_register": False,  # or a DAG that fails half built would fail the whole file
    "catchup": False,
    "max_active_runs": 1,
    "tags": ["recsys-spark"],
}
_DOCS = """
Trains and publishes the pipeline in `{file}`. Every Spark task links to the run's **Report**.

| To | Do |
|---|---|
| Resume a failed run | Clear the task that failed |
| Read the sources again | Clear the whole run |
| Publish past the gate | Trigger with `force_publish` |
| Undo a night | `recsys-spark rollback {file} --hold` |
"""


def log_missed_deadline(pipeline: str, **_: Any) -> None:
    log.error("Pipeline %s has missed its deadline", pipeline)


def pipeline_dag(
    file: str | Path,
    conn_id: str = "spark_default",
    deadline: timedelta = timedelta(hours=6),
    on_late: Callable[..., None] = log_missed_deadline,
    **task_defaults: Any,
) -> DAG:
    """`on_late(pipeline, context)` is called if a run has not ended `deadline` after it was queued."""
    pipeline = load_pipeline(file)
    late = SyncCallback(on_late, {"pipeline": pipeline.name})
    with DAG(
        f"recsys_{pipeline.name}",
        description=f"Nightly recommendations from {Path(file).name}",
        doc_md=_DOCS.format(file=Path(file).resolve()),
        schedule=CronTriggerTimetable(pipeline.schedule, timezone="UTC"),
        deadline=DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, deadline, late),
        default_args=TASK_DEFAULTS | task_defaults,
        params={
            "as_of": Param(
                None, "Ignore later rows. By default, the run's own time.", type=["null", "string"], format="date-time"
            ),
            "force_publish": Param(False, "Publish even if the gate refuses.", type="boolean"),
        },
        **_COMMON,
    ) as dag:
        add_stages(file, conn_id)
    dag.validate()
    return dag


def maintenance_dag(files: dict[str, Path], schedule: str = "0 12 * * *") -> DAG:
    """Prunes the warehouse of each pipeline, given by name."""
    with DAG(
        "recsys-maintenance",
        description="Prunes old runs, then compacts and vacuums the tables",
        schedule=CronTriggerTimetable(schedule, timezone="UTC"),
        default_args=TASK_DEFAULTS,
        **_COMMON,
    ) as dag:
        for name, file in files.items():
            _prune.override(task_id=f"prune_{name}")(str(file.resolve()))
    return dag


def pipeline_dags(folder: str | Path, **options: Any) -> dict[str, DAG]:
    """By DAG id, for `globals().update`. The options are those of `pipeline_dag`."""
    dags: dict[str, DAG] = {}
    files: dict[str, Path] = {}
    for file in sorted([*Path(folder).glob("*.toml"), *Path(folder).glob("*/pipeline.toml")]):
        try:
            name = load_pipeline(file).name
            if name in files:
                raise InputError(f"{file}: {files[name]} has the same name; give one of them another `name`")
            dag = pipeline_dag(file, **options)
            files[name] = file
        except Exception as error:  # whatever is wrong with one file must not hide the others
            stem = re.sub(r"[^\w-]+", "-", file.parent.name if file.stem == "pipeline" else file.stem)
            dag_id = f"recsys_{stem}.broken" if f"recsys_{stem}" in dags else f"recsys_{stem}"
            dag = _broken_dag(dag_id, redact(str(error)), options.get("on_failure_callback"))
        dags[dag.dag_id] = dag
    maintenance = maintenance_dag(files)
    return dags | {maintenance.dag_id: maintenance}


def _broken_dag(dag_id: str, cause: str, on_failure: Any) -> DAG:
    """Takes the place of a pipeline's DAG and fails daily, so that the fault is seen and alerts fire."""

    @task(on_failure_callback=on_failure)
    def broken_pipeline_file() -> None:
        raise AirflowFailException(cause)

    with DAG(
        dag_id, description=cause[:1000], schedule=CronTriggerTimetable("@daily", timezone="UTC"), **_COMMON
    ) as dag:
        dag.tags.add("broken")
        broken_pipeline_file()
    return dag


@task
def _prune(file: str) -> None:
    from recsys_spark.cli.main import main

    if not (Location.of(load_pipeline(file).warehouse) / "_format.json").exists():
        raise AirflowSkipException("This pipeline has not run yet")
    if main(["prune", file]):
        raise RuntimeError("Pruning failed; the cause is logged above")
