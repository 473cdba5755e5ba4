"""Writes the Parquet files that the publisher turns into tables."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from recsys_spark.blocks import Blocks
from recsys_spark.config.pipeline import Pipeline
from recsys_spark.errors import InputError
from recsys_spark.location import Location
from recsys_spark.warehouse.schemas import SCHEMAS


def staged_table(table: str, /, **columns: Any) -> pa.Table:
    """Columns in the table's order and types. A string or None stands for every row."""
    schema = SCHEMAS[table]
    constant = (str, type(None))
    rows = next(len(values) for values in columns.values() if not isinstance(values, constant))
    arrays = [
        pa.repeat(pa.scalar(values, field.type), rows) if isinstance(values, constant) else values
        for field, values in ((field, columns[field.name]) for field in schema)
    ]
    return pa.table(arrays, names=schema.names).cast(schema)


def stage_blocks(folder: Location, prefix: str, table: Callable[..., pa.Table], *blocks: Blocks[Any]) -> None:
    """One file per block, named by its first row, so that a task that runs twice leaves one."""

    def write(rows: range, *values: Any) -> None:
        (folder / f"{prefix}-{rows.start:010}.parquet").write_parquet(table(*values))

    blocks[0].numbers().collect(write, *blocks)


def output_location(place: str, pipeline: Pipeline) -> Location:
    """Where a command may write a Delta table of the user's own, without destroying anything else."""
    out, warehouse = Location.of(place), Location.of(pipeline.warehouse)
    kept = [warehouse / table for table in (*SCHEMAS, "releases")]
    if out in kept or str(out) in (source.path for source in pipeline.inputs.values()):
        raise InputError(f"--out {place} is one of this pipeline's own tables; choose another folder")
    if out.children() and not (out / "_delta_log").exists():
        raise InputError(f"--out {place} holds files and is not a Delta table; choose another folder")
    return out
