"""Reads what a run has recorded so far. A failed run may have recorded nothing."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from recsys_spark.location import Location
from recsys_spark.stages.manifest import Evaluation, ListHealth, Manifest, Metric, ModelSummary, TaskRecord
from recsys_spark.warehouse.layout import write_times
from recsys_spark.warehouse.releases import now


@dataclass
class Records:
    folder: Location

    @cached_property
    def manifest(self) -> Manifest | None:
        file = self.folder / "manifest.json"
        return Manifest.model_validate(file.read_json()) if file.exists() else None

    @cached_property
    def evaluation(self) -> Evaluation | None:
        file = self.folder / "evaluation.json"
        return Evaluation.model_validate(file.read_json()) if file.exists() else None

    @cached_property
    def lists(self) -> dict[str, ListHealth]:
        file = self.folder / "lists.json"
        return {name: ListHealth(**entry) for name, entry in (file.read_json() if file.exists() else {}).items()}

    @cached_property
    def models(self) -> dict[str, ModelSummary]:
        files = {folder.name: folder / "summary.json" for folder in (self.folder / "models").children()}
        return {name: ModelSummary.model_validate(file.read_json()) for name, file in files.items() if file.exists()}

    @cached_property
    def tasks(self) -> dict[str, TaskRecord]:
        files = (self.folder / "done").children()
        return {file.name.removesuffix(".json"): TaskRecord.model_validate(file.read_json()) for file in files}

    @cached_property
    def started_at(self) -> datetime:
        """No later than when ingest looked up the erased ids, if it has ended."""
        ingest = self.tasks.get("ingest")
        ended = (
            [time - timedelta(seconds=ingest.seconds) for time in write_times(self.folder / "done")] if ingest else []
        )
        return min([*ended, *write_times(self.folder)], default=now())

    def metric(self, model: str, name: str) -> Metric | None:
        """One of a model's metrics over all users."""
        metrics = self.evaluation.metrics if self.evaluation else []
        return next((one for one in metrics if (one.model, one.segment, one.metric) == (model, "all", name)), None)
