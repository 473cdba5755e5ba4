"""What a run is expected to need, worked out from counts alone."""

from collections.abc import Mapping
from typing import Literal

from recsys_spark.blocks.engine import MB, Budget
from recsys_spark.blocks.rows import ROW_WORK
from recsys_spark.config.pipeline import Pipeline
from recsys_spark.errors import InputError
from recsys_spark.models.network import ITEM, RATINGS, USER
from recsys_spark.models.registry import model_from
from recsys_spark.stages.choosing import default_models, default_trials

Counts = Mapping[str, int]
_ENTRY_BYTES = 150
"""Per input row, in local placement: both views in both orientations, and the copies made while sorting."""
_FACTOR_COPIES = 4
"""Old and new factors, as blocks and whole."""
_FLOAT = 4


def _ranks(pipeline: Pipeline, rows: Counts) -> dict[str, int]:
    """Each model's rank, or 0 where it has no factors."""
    ratings = rows.get(RATINGS, 0)
    tables = pipeline.models or (default_models(pipeline, ratings, explicit=False) if ratings else {})
    return {name: getattr(model_from(table), "rank", 0) for name, table in tables.items()}


def local_bytes(pipeline: Pipeline, rows: Counts, node_counts: Counts) -> int:
    rank = max(_ranks(pipeline, rows).values(), default=0)
    return _ENTRY_BYTES * sum(rows.values()) + _FACTOR_COPIES * _FLOAT * rank * sum(node_counts.values())


def placement(pipeline: Pipeline, rows: Counts, node_counts: Counts) -> Literal["local", "cluster"]:
    if pipeline.engine.placement != "auto":
        return pipeline.engine.placement
    return "local" if local_bytes(pipeline, rows, node_counts) <= pipeline.engine.driver_mb * MB else "cluster"


def _task_bytes(pipeline: Pipeline, rank: int, node_counts: Counts) -> int:
    """A block and the factor rows that it touches, which routing holds twice while it gathers them."""
    entries = pipeline.engine.block_entries
    touched = min(entries, max(node_counts.values(), default=0))
    return 2 * _FLOAT * (entries + rank * touched)


def refuse_what_cannot_fit(pipeline: Pipeline, rows: Counts, node_counts: Counts) -> None:
    engine = pipeline.engine
    if placement(pipeline, rows, node_counts) == "local":
        if (needed := local_bytes(pipeline, rows, node_counts) // MB) > engine.driver_mb:
            raise InputError(
                f"local placement needs about {needed:,} MB and engine.driver_mb is {engine.driver_mb:,}; "
                'raise it, or set engine.placement = "auto"'
            )
        return
    for name, rank in _ranks(pipeline, rows).items():
        if (needed := _task_bytes(pipeline, rank, node_counts) // MB) > engine.task_mb:
            raise InputError(
                f"models.{name}: a task needs about {needed:,} MB and engine.task_mb is {engine.task_mb:,}; "
                "raise it, or lower engine.block_entries or the rank"
            )


def describe(pipeline: Pipeline, rows: Counts, node_counts: Counts) -> list[str]:
    """The placement, and each step's memory and work. Raises if the run cannot fit."""
    refuse_what_cannot_fit(pipeline, rows, node_counts)
    where, engine = placement(pipeline, rows, node_counts), pipeline.engine
    entries, ratings = sum(rows.values()), rows.get(RATINGS, 0)
    users, items = node_counts.get(USER, 0), node_counts.get(ITEM, 0)
    blocks = -(-(entries + ROW_WORK * users) // engine.block_entries)
    needed = local_bytes(pipeline, rows, node_counts) // MB
    lines = [
        f"placement: {where} (all in one process would take about {needed:,} MB of {engine.driver_mb:,})",
        f"ingest: {entries:,} rows, one pass, {blocks:,} or more blocks",
    ]
    fits = 2 + max(default_trials(pipeline, ratings) - 1, 0)
    broadcast = Budget().broadcast_bytes if engine.broadcast_mb is None else engine.broadcast_mb * MB
    for name, rank in _ranks(pipeline, rows).items():
        cost = f"train {name}: up to {fits} fits"
        if rank:
            size = _FLOAT * rank * max(users, items)
            cost += f", about {16 * ratings * rank / 1e9:,.2f} GFLOP an iteration, {size // MB:,} MB of factors"
            if where == "cluster":
                moved = "broadcast" if size <= broadcast else "routed"
                cost += f" ({moved}), {_task_bytes(pipeline, rank, node_counts) // MB:,} MB a task"
        else:
            cost += f", each over about {ratings * (ratings // max(users, 1)):,} or more co-rated pairs"
        lines.append(cost)
    if ratings:
        lines.append(f"evaluate: up to {min(users, pipeline.evaluation.users):,} users against {items:,} items")
        lines += [
            f"recommend {name}: up to {users * settings.k:,} rows, from {users * items:,} pairs"
            for name, settings in pipeline.lists.items()
        ]
    return lines
