"""Submits one stage of one run."""

import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import BaseHook, BaseOperatorLink, Context, conf
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowNotFoundException

import recsys_spark
from recsys_spark.config.load import load_pipeline
from recsys_spark.config.pipeline import Pipeline
from recsys_spark.errors import InputError, Refused
from recsys_spark.runtime.java import java_environment
from recsys_spark.secrets import redact
from recsys_spark.session import LAUNCHER_KEYS, jars_for, spark_settings

PLAN = "plan"
"""The task whose result names the run."""
REPORTS = "/recsys-spark/reports"
"""Where plugin.py serves them."""

_FINAL = {InputError.exit_status: "The pipeline file or an input is wrong", Refused.exit_status: "The run was refused"}


class ReportLink(BaseOperatorLink):
    name = "Report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        group, dot, _ = ti_key.task_id.rpartition(".")
        path = "/".join(quote(part, safe="") for part in (ti_key.dag_id, ti_key.run_id, f"{group}{dot}{PLAN}"))
        return f"{conf.get('api', 'base_url', fallback='').rstrip('/')}{REPORTS}/{path}"


class StageOperator(SparkSubmitOperator):
    """Reads the pipeline file only when it runs, so nothing from the environment reaches a rendered template."""

    template_fields = ("plan", "model")
    operator_extra_links = (ReportLink(),)

    def __init__(self, *, stage: str, plan: Any, model: str | None = None, conn_id: str, **options: Any) -> None:
        super().__init__(conn_id=conn_id, **options)
        self.stage = stage
        self.plan = plan
        self.model = model
        self.conn_id = conn_id

    def execute(self, context: Context) -> None:
        try:
            BaseHook.get_connection(self.conn_id)  # without one, the provider would quietly submit to YARN
            pipeline = load_pipeline(self.plan["file"])
            jars_for(pipeline)
        except AirflowNotFoundException:
            raise AirflowFailException(f"Add a Spark connection called '{self.conn_id}'") from None
        except InputError as error:
            raise AirflowFailException(redact(str(error))) from None

        self.name = f"{pipeline.name} {self.stage} {self.model or ''}".strip()
        self.application = str(_jobs_folder() / f"{self.stage}.py")
        self.application_args = [self.plan["file"], "--run-id", self.plan["run_id"], "--as-of", self.plan["as_of"]]
        self.application_args += ["--model", self.model] if self.model else []
        self.application_args += ["--force"] if self.plan["force"] else []
        self.conf = self._launcher_settings(pipeline) | (self.conf or {})
        _use_this_environment()
        try:
            super().execute(context)
        except AirflowException as error:
            status = re.search(r"Error code is: (\d+)", str(error))
            if status and int(status[1]) in _FINAL:  # trying again would give the same answer
                said = re.findall(r"(?m)^error: (.*)", str(error))
                raise AirflowFailException(": ".join([_FINAL[int(status[1])], *said[-1:]])) from None
            raise

    def _launcher_settings(self, pipeline: Pipeline) -> dict[str, str]:
        """Only what must be set before the JVM starts goes on the command line. The job sets the rest itself."""
        early = {key: value for key, value in spark_settings(pipeline).items() if key.startswith(LAUNCHER_KEYS)}
        for key in [key for key in early if key in pipeline.spark and redact(early[key]) != early[key]]:
            self.log.warning("%s reads the environment, so it is kept off the command line, and may not apply", key)
            del early[key]
        return early


def _jobs_folder() -> Path:
    """Inside the package once it is installed, and beside it in a checkout."""
    package = Path(recsys_spark.__file__).parent
    return package / "jobs" if (package / "jobs").is_dir() else package.parent / "jobs"


def _use_this_environment() -> None:
    """Each task has its own process. A `spark-submit` that is already on the PATH wins."""
    os.environ.update(java_environment())
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
