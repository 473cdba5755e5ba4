"""One run of a pipeline: what its stages share, and where each keeps its results.

WAREHOUSE/_runs/RUN_ID/
    manifest.json, evaluation.json, lists.json, done/TASK.json     see manifest.py
    data/                  the snapshot: id dictionaries and both views, as blocks
    rules/                 who may get what, as blocks
    models/NAME/           summary.json, and holdout/ and full/ as blocks
    tables/TABLE/          Parquet for the publisher, with every id as text and no run_id
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from recsys_spark.blocks import Budget, Cluster, Engine, Local
from recsys_spark.blocks.engine import MB
from recsys_spark.blocks.saving import load
from recsys_spark.config.pipeline import Pipeline
from recsys_spark.location import Location
from recsys_spark.models.base import Fitted
from recsys_spark.models.network import Network
from recsys_spark.stages.manifest import Manifest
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
    notes: list[str] = field(default_factory=list)
    """The running task adds to these."""
    _fitted: dict[tuple[str, View], Fitted] = field(default_factory=dict)

    @cached_property
    def spark(self) -> "SparkSession":
        return self.start_spark()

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
        return self.folder / "tables" / table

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
