"""One Airflow DAG for each pipeline file in $RECSYS_PIPELINES, or else in ../pipelines, and one for maintenance."""

import os
from pathlib import Path

from recsys_spark.airflow.dags import pipeline_dags

globals().update(pipeline_dags(os.environ.get("RECSYS_PIPELINES", Path(__file__).parents[1] / "pipelines")))
