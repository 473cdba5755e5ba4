"""What a run found and decided. Later stages, a resumed run, the gate and the report all follow these records."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field


class InputSummary(BaseModel):
    rows: int
    """Good rows at the as-of time."""
    rejected: int
    duplicates: int
    """Rows merged into another with the same ids."""
    newest: datetime | None
    """The latest time in the rows or, where they have none, when the source last changed, if that is known."""
    version: str | None
    dated: bool


class Manifest(BaseModel):
    """`manifest.json`, written by ingest."""

    run_id: str
    as_of: datetime
    parent: str | None
    """The release that was live at the start."""
    inputs: dict[str, InputSummary]
    node_counts: dict[str, int]
    id_types: dict[str, str]
    """The Spark SQL types of the `user` and `item` columns."""
    cutoff: datetime | None
    """None where the holdout is by hash."""
    placement: Literal["local", "cluster"]
    models: dict[str, dict[str, Any]]
    """Each model's table, with its kind and every default resolved."""
    tunable: dict[str, list[str]]
    """For each model, the settings that tuning may change."""
    trials: int


class ModelSummary(BaseModel):
    """`models/NAME/summary.json`, written by train."""

    settings: dict[str, Any]
    """As trained, after tuning."""
    tuned_at: datetime | None = None
    tuned_rows: int = 0
    """How many ratings there were then."""
    trials: list[dict[str, Any]] = Field(default_factory=list)
    losses: list[float] = Field(default_factory=list)
    path_weights: dict[str, float] = Field(default_factory=dict)


class Metric(BaseModel):
    model: str
    segment: str
    """all, sparse, cold, or category:ID."""
    metric: str
    value: float
    stderr: float | None = None
    users: int


class Evaluation(BaseModel):
    """`evaluation.json`, written by evaluate."""

    k: int
    metrics: list[Metric]
    """Empty where too little is held out. `ndcg_gain` is the paired difference from `popular`."""
    best: str
    """What lists use unless they name a model."""
    best_single: str = ""
    """The same, leaving out the blend."""
    best_predictor: str | None
    relation_gains: dict[str, float] = Field(default_factory=dict)
    """The nDCG that the blend loses without each relation's features."""


class ListHealth(BaseModel):
    """One entry of `lists.json`, written by recommend."""

    model: str
    users: int = 0
    """Users who should get this list."""
    served: int = 0
    """Those with at least one row."""
    short: int = 0
    """Those with fewer than k rows."""
    rows: int = 0
    fallback_rows: int = 0
    distinct_items: int = 0


class TaskRecord(BaseModel):
    """`done/TASK.json`, written when a task ends well. A rerun skips such tasks."""

    seconds: float
    notes: list[str]
    """Whatever was sampled, capped, pruned or may leak."""
