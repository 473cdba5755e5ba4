"""Serves each run's report from Airflow's API server, to those who may read that DAG's task logs."""

from airflow.plugins_manager import AirflowPlugin
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

app = FastAPI(openapi_url=None)


# Airflow loads plugins in every process, so what only the server needs is imported on the first request.
@app.get("/{dag_id}/{run_id}/{task_id}")
async def report(request: Request, dag_id: str, run_id: str, task_id: str) -> HTMLResponse:
    from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
    from airflow.api_fastapi.core_api.security import bearer_scheme, get_user, requires_access_dag

    user = await get_user(request, None, await bearer_scheme(request))
    await run_in_threadpool(requires_access_dag("GET", DagAccessEntity.TASK_LOGS, dag_id), request, user)
    page = await run_in_threadpool(_read_report, dag_id, run_id, task_id)
    # The sandbox keeps the page's scripts away from Airflow's session.
    return HTMLResponse(page, headers={"Content-Security-Policy": "sandbox allow-scripts", "Cache-Control": "no-store"})


def _read_report(dag_id: str, run_id: str, task_id: str) -> bytes:
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session

    from recsys_spark.config.load import load_pipeline
    from recsys_spark.location import Location

    with create_session() as session:
        query = XComModel.get_many(run_id=run_id, key="return_value", task_ids=task_id, dag_ids=dag_id)
        row = session.scalars(query).first()
        plan = XComModel.deserialize_value(row) if row else None
    if isinstance(plan, dict) and {"file", "run_id"} <= plan.keys():
        for file in (Location.of(load_pipeline(plan["file"]).warehouse) / "_reports").children():
            if file.name == f"{plan['run_id']}.html":
                return file.read().to_pybytes()
    raise HTTPException(404, "This run has no report: it has not ended yet, or the report has been pruned")


class ReportsPlugin(AirflowPlugin):
    name = "recsys-spark"
    fastapi_apps = [{"name": "recsys-spark reports", "app": app, "url_prefix": "/recsys-spark/reports"}]  # noqa: RUF012
