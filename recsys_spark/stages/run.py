"""One run of a pipeline: what its stages share, and where each keeps its results.

WAREHOUSE/_runs/RUN_ID/
    manifest.json, evaluation.json, lists.json, done/TASK.json     see manifest.py
    data/                  the snapshot: id dictionaries, both views and the lists' rules, as blocks
    models/NAME/           summary.json, and holdout/ and full/ as blocks
    tables/TABLE/          Parquet for the publisher, with every id as text and no run_id
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal
from uuid import uuid4

from recsys_spark.blocks import Budget, Cluster, Engine, Local
from recsys_spark.blocks.engine import MB
from recsys_spark.blocks.saving import load
from recsys_spark.config.inputs import RatingsInput
from recsys_spark.config.pipeline import Pipeline
from recsys_spark.errors import InputError
from recsys_spark.location import Location
from recsys_spark.models.base import Fitted
from recsys_spark.models.network import Network
from recsys_spark.stages.manifest import Evaluation, Manifest, ModelSummary
from recsys_spark.stages.snapshot import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

View = Literal["holdout", "full"]


@dataclass
class Run:
    """A stage is a function of one of these. Tasks must not close over it: it holds the Spark session."""

    pipeline: Pipeline
    run_id: str
    as_of: datetime
    start_spark: Callable[[], "SparkSession"]
    force: bool = False
    """Publish even if the gate refuses."""
    publishes: bool = True
    """False for a run that only explores, and so leaves no trace in `releases`."""
    fits_full_view: bool = True
    """False for a run that only compares models."""
    test: RatingsInput | None = None
    """The user's own test ratings, in place of a holdout."""
    tables: str = "tables"
    """The folder of staged tables."""
    notes: list[str] = field(default_factory=list)
    """The running task adds to these."""
    _task: str = ""
    _fitted: dict[tuple[str, View], Fitted] = field(default_factory=dict)

    @classmethod
    def open(
        cls,
        pipeline: Pipeline,
        run_id: str | None = None,
        as_of: datetime | None = None,
        master: str | None = None,
        *,
        force: bool = False,
    ) -> "Run":
        """A new run, or the one of this id. A run that has been ingested keeps its as-of time."""
        moment = as_of or datetime.now(UTC)
        start = partial(_start_spark, pipeline, master)
        run = cls(pipeline, run_id or f"{moment:%Y%m%dT%H%M%S}-{uuid4().hex[:6]}", moment, start, force)
        if (run.folder / "manifest.json").exists():
            if as_of not in (None, run.manifest.as_of):
                raise InputError(f"run {run_id} is as of {run.manifest.as_of}; leave out --as-of, or use a new run id")
            run.as_of = run.manifest.as_of
        return run

    @cached_property
    def spark(self) -> "SparkSession":
        spark = self.start_spark()
        spark.sparkContext.setJobDescription(self._task)
        return spark

    def begin(self, task: str) -> None:
        """Start a task's notes, and name its jobs in the Spark UI."""
        self._task, self.notes = task, []
        if "spark" in vars(self):
            self.spark.sparkContext.setJobDescription(task)

    @property
    def warehouse(self) -> Location:
        return Location.of(self.pipeline.warehouse)

    @property
    def folder(self) -> Location:
        return self.warehouse / "_runs" / self.run_id

    @property
    def scratch(self) -> Location:
        shared = self.pipeline.engine.scratch
        return Location.of(shared) / self.run_id if shared else self.folder / "scratch"

    def staged(self, table: str) -> Location:
        """The folder of Parquet files that becomes `table`."""
        return self.folder / self.tables / table

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.model_validate((self.folder / "manifest.json").read_json())

    @cached_property
    def engine(self) -> Engine:
        return self.engine_for(self.manifest.placement)

    def engine_for(self, placement: str) -> Engine:
        settings = self.pipeline.engine
        default = Local().budget if placement == "local" else Budget()
        broadcast = default.broadcast_bytes if settings.broadcast_mb is None else settings.broadcast_mb * MB
        budget = Budget(broadcast, settings.task_mb * MB, settings.block_entries)
        return Local(budget) if placement == "local" else Cluster(self.spark.sparkContext, self.scratch, budget)

    @cached_property
    def snapshot(self) -> Snapshot:
        return load(self.folder / "data", self.engine)

    def network(self, view: View) -> Network:
        return self.snapshot.holdout if view == "holdout" else self.snapshot.full

    def fitted(self, model: str, view: View) -> Fitted:
        if (model, view) not in self._fitted:
            self._fitted[model, view] = load(self.folder / "models" / model / view, self.engine)
        return self._fitted[model, view]

    def summary(self, model: str) -> ModelSummary:
        return ModelSummary.model_validate((self.folder / "models" / model / "summary.json").read_json())

    def evaluation(self) -> Evaluation:
        return Evaluation.model_validate((self.folder / "evaluation.json").read_json())

    def sibling(self, run_id: str) -> "Run":
        """An earlier run of this warehouse, read with this one's engine."""
        other = Run(self.pipeline, run_id, self.as_of, lambda: self.spark)
        other.engine = self.engine
        return other


def latest_run_id(pipeline: Pipeline) -> str | None:
    """The run that was ingested last."""
    manifests = {run.name: run / "manifest.json" for run in (Location.of(pipeline.warehouse) / "_runs").children()}
    written = {name: moment for name, file in manifests.items() if (moment := file.modified())}
    return max(written, key=written.__getitem__, default=None)


def _start_spark(pipeline: Pipeline, master: str | None) -> "SparkSession":
    from recsys_spark.session import spark_settings, start_spark

    return start_spark(f"recsys-spark {pipeline.name}", spark_settings(pipeline), master)
