"""The product for notebooks: Spark DataFrames in, Spark DataFrames out, and nothing published."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Self
from uuid import uuid4

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from recsys_spark.config.pipeline import ListSettings, Pipeline
from recsys_spark.errors import InputError, suggest
from recsys_spark.location import Location
from recsys_spark.stages.checks import check_pipeline
from recsys_spark.stages.graph import run_stage
from recsys_spark.stages.predict import predict
from recsys_spark.stages.recommend import recommend
from recsys_spark.stages.run import Run
from recsys_spark.stages.similarity import embeddings, similarity
from recsys_spark.stages.staging import stage_blocks
from recsys_spark.warehouse.schemas import SCHEMAS


class Recommender:
    """Trained models. The DataFrames that it returns read from its workspace, so they last until `close`."""

    def __init__(self, run: Run) -> None:
        self._run = run

    @classmethod
    def fit(
        cls,
        ratings: DataFrame | None = None,
        *,
        trust: DataFrame | None = None,
        relations: Mapping[str, DataFrame | tuple[DataFrame, str, str]] | None = None,
        nodes: Mapping[str, DataFrame] | None = None,
        liked: str | None = None,
        seen: str | None = None,
        workspace: str | None = None,
        **tables: Any,
    ) -> Self:
        """Train and evaluate, as a run does.

        Columns are named as in a pipeline file. A relation's first two columns name its node types, unless it
        comes as (frame, source type, target type). A node table's column `label` is its label.
        `tables` are the file's other tables, such as `models`, `lists` and
        `engine`. On a cluster, `workspace` is a folder or URI that every worker reaches.
        """
        edges = {
            name: given if isinstance(given, tuple) else (given, given.columns[0], given.columns[1])
            for name, given in (relations or {}).items()
        }
        nodes = nodes or {}
        given = [frame for frame in (ratings, trust, *(edge[0] for edge in edges.values())) if frame is not None]
        if not given:
            raise InputError("there is no input; pass ratings, trust or relations")
        spark, views = given[0].sparkSession, []
        if workspace is None and not str(spark.sparkContext.master).startswith("local"):
            raise InputError("on a cluster, pass workspace: a folder or URI that every worker reaches")

        def source(frame: DataFrame, **settings: str | None) -> dict[str, Any]:
            views.append(f"recsys_{uuid4().hex}")
            frame.createTempView(views[-1])
            return {"table": views[-1], **{key: value for key, value in settings.items() if value}}

        run_id = uuid4().hex
        tables["warehouse"] = str(Location.of(workspace) / run_id) if workspace else tempfile.mkdtemp(prefix="recsys-")
        tables |= {} if ratings is None else {"ratings": source(ratings, liked=liked, seen=seen)}
        tables |= {} if trust is None else {"trust": source(trust)}
        tables["relations"] = {
            name: source(frame, source=start, target=end) for name, (frame, start, end) in edges.items()
        }
        tables["nodes"] = {
            name: source(frame, label="label" if "label" in frame.columns else None) for name, frame in nodes.items()
        }
        try:
            run = Run(Pipeline.parse(tables, "fit"), run_id, datetime.now(UTC), lambda: spark, publishes=False)
            for stage in ("ingest", "train", "evaluate"):
                run_stage(run, stage)
        except BaseException:
            Location.of(tables["warehouse"]).delete()
            raise
        finally:
            for view in views:
                # Through SQL's catalogue of views alone: `dropTempView` would also uncache the user's DataFrame.
                spark._jsparkSession.sessionState().catalog().dropTempView(view)
        return cls(run)

    def recommend(self, k: int | None = None, *, model: str | None = None, list: str | None = None) -> DataFrame:
        """Every user's list, with the columns of the `recommendations` table. By default, the first list."""
        lists = self._run.pipeline.lists
        name = list or next(iter(lists))
        if name not in lists:
            raise InputError(f"there is no list '{name}'; {suggest(name, lists)}")
        changes = {key: value for key, value in {"k": k, "model": model, "categories": 0}.items() if value is not None}
        run = self._with(lists={name: ListSettings.parse(lists[name].model_dump() | changes, "recommend")})
        recommend(run)
        rows = self._read(run, "recommendations")
        for column, kind in run.manifest.id_types.items():
            typed = F.col(column).try_cast(kind)
            # As in the published table, `guest` or `007` from another input has no place among integer ids.
            fits = typed.cast("string") == F.col(column) if kind.endswith("int") else typed.isNotNull()
            rows = rows.where(fits).withColumn(column, typed)
        return rows

    def similar(self, path: str | None = None, **settings: Any) -> DataFrame:
        """Top-k neighbours, with the settings of a `[similar.NAME]` table and the columns of `similar`."""
        run = self._with(similar={"similar": {"path": path, **settings}})
        similarity(run)
        embeddings(run)
        return self._read(run, "similar")

    def evaluate(self) -> DataFrame:
        """Every model's held-out metrics, with the columns of `metrics`."""
        rows = [metric.model_dump() for metric in self._run.evaluation().metrics]
        return self._run.spark.createDataFrame(rows, from_arrow_schema(SCHEMAS["metrics"]))

    def predict(self, pairs: DataFrame, model: str | None = None) -> DataFrame:
        """`user`, `item` and `prediction` for each pair, known or not."""
        return predict(self._run, pairs, model)

    def factors(self, model: str, node_type: str) -> DataFrame:
        """`id` and `factors`, for a vector store or a plot."""
        run = self._run
        if model not in run.manifest.models:
            raise InputError(f"there is no model '{model}'; {suggest(model, run.manifest.models)}")
        factors, folder = run.fitted(model, "full").factors, run.folder / uuid4().hex
        if node_type not in factors:
            raise InputError(f"'{model}' has no factors for '{node_type}'; {suggest(node_type, factors)}")

        def table(ids: pa.Array, rows: np.ndarray) -> pa.Table:
            return pa.table({"id": ids, "factors": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])})

        stage_blocks(folder, node_type, table, run.network("full").nodes[node_type].ids, factors[node_type])
        return run.spark.read.parquet(str(folder))

    def close(self) -> None:
        self._run.warehouse.delete()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _with(self, **tables: Any) -> Run:
        """The same run under other settings, staging into a new folder so that earlier results stay valid."""
        pipeline = Pipeline.parse(self._run.pipeline.model_dump(exclude_unset=True) | tables, "settings")
        check_pipeline(pipeline)
        return replace(self._run, pipeline=pipeline, tables=uuid4().hex, notes=[])

    @staticmethod
    def _read(run: Run, table: str) -> DataFrame:
        schema, folder = from_arrow_schema(SCHEMAS[table]), run.staged(table)
        if not folder.children():
            return run.spark.createDataFrame([], schema)
        return run.spark.read.schema(schema).parquet(str(folder))
