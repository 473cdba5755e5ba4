"""The stages of a pipeline as a task group. Only the run's name and the models' names pass between tasks."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4

from airflow.sdk import Asset, TaskGroup, get_current_context, task

from recsys_spark.airflow.operator import PLAN, StageOperator
from recsys_spark.config.load import load_pipeline
from recsys_spark.location import Location
from recsys_spark.stages.graph import STAGES
from recsys_spark.warehouse.layout import LIVE_TABLES, run_folder

TASK_DEFAULTS: dict[str, Any] = {
    "retries": 2,
    "retry_delay": timedelta(minutes=5),
    "execution_timeout": timedelta(hours=4),
}


def table_asset(pipeline_name: str, table: str) -> Asset:
    """Named after the pipeline, because the warehouse's address may hold a secret."""
    return Asset(name=f"{pipeline_name}.{table}", uri=f"recsys-spark://{pipeline_name}/{table}")


def pipeline_tasks(
    file: str | Path, group_id: str | None = None, conn_id: str = "spark_default", **task_defaults: Any
) -> TaskGroup:
    """Add one run of the pipeline in `file` to the current DAG, as a task group named after it."""
    defaults: Any = TASK_DEFAULTS | task_defaults
    with TaskGroup(group_id or load_pipeline(file).name, default_args=defaults) as group:
        add_stages(file, conn_id)
    return group


def add_stages(file: str | Path, conn_id: str) -> None:
    name = load_pipeline(file).name
    plan = _plan(str(Path(file).resolve()))
    mapped = {stage.name for stage in STAGES if stage.per_model}
    tasks: dict[str, Any] = {}
    for stage in STAGES:
        common: dict[str, Any] = {"task_id": stage.name, "stage": stage.name, "plan": plan, "conn_id": conn_id}
        if stage.per_model:
            models = tasks["ingest"] >> _models(plan)
            each = StageOperator.partial(**common, map_index_template="{{ task.model }}")
            tasks[stage.name] = each.expand(model=models)
        else:
            outlets = [table_asset(name, table) for table in LIVE_TABLES] if stage is STAGES[-1] else []
            # A pipeline without ratings has no models, and Airflow skips a task that is mapped over nothing.
            rule = "none_failed" if mapped.intersection(stage.after) else "all_success"
            tasks[stage.name] = StageOperator(**common, outlets=outlets, trigger_rule=rule)
        for earlier in stage.after:
            tasks[earlier] >> tasks[stage.name]


@task(task_id=PLAN, multiple_outputs=False)
def _plan(file: str) -> dict[str, Any]:
    """Name a new run. Clear this task to read the sources again, or a later one to resume."""
    context = get_current_context()
    given = context["params"].get("as_of")
    as_of = datetime.fromisoformat(given) if given else context.get("logical_date") or context["dag_run"].run_after
    as_of = as_of.astimezone(UTC) if as_of.tzinfo else as_of.replace(tzinfo=UTC)
    return {
        "file": file,
        "run_id": f"{as_of:%Y%m%dT%H%M%S}-{uuid4().hex[:6]}",
        "as_of": as_of.isoformat(),
        "force": context["params"].get("force_publish") is True,
    }


@task(task_id="models")
def _models(plan: Any) -> list[str]:
    """The models that ingest settled on."""
    folder = run_folder(Location.of(load_pipeline(plan["file"]).warehouse), plan["run_id"])
    return list((folder / "manifest.json").read_json()["models"])
