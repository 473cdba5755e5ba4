"""Reads and writes the top-level Delta tables with delta-rs, and so without a JVM."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import TableNotFoundError

from recsys_spark.errors import InputError
from recsys_spark.location import Location
from recsys_spark.warehouse.ids import fits

Filter = tuple[str, str, Any]
"""(column, operator, value). The operator is a comparison or `in`; `= None` matches null."""


def open_table(warehouse: Location, table: str) -> DeltaTable | None:
    if not (warehouse / table / "_delta_log").exists():
        return None
    try:
        return DeltaTable(str(warehouse / table))
    except TableNotFoundError:  # its first commit was interrupted
        return None


def read_live(warehouse: Location, table: str, filters: Sequence[Filter] = (), limit: int | None = None) -> pa.Table:
    """The rows that pass every filter, in no set order. Ids are given as text, whatever the column's type."""
    delta = open_table(warehouse, table)
    if delta is None:
        raise InputError(f"{warehouse} has no table '{table}' yet; `recsys-spark run` publishes it")
    schema = pa.schema(delta.schema().to_arrow())
    predicate = " AND ".join(_condition(schema, *entry) for entry in filters)
    # With the filter pushed down, the other columns are decoded only where it matches.
    stream = delta.scan(
        predicate=predicate or None, session_config={"datafusion.execution.parquet.pushdown_filters": "true"}
    )
    batches, rows = [], 0
    for batch in pa.RecordBatchReader.from_stream(stream):
        batches.append(batch.cast(schema))
        rows += len(batch)
        if limit is not None and rows >= limit:
            break
    return pa.Table.from_batches(batches, schema).slice(0, limit)


def write_table(
    warehouse: Location, table: str, schema: pa.Schema, parts: Iterable[pa.Table], only_run: str | None = None
) -> None:
    """Replace the table, or just one run's rows, in one commit. It holds one part in memory at a time."""
    rows = pa.RecordBatchReader.from_batches(schema, (batch for part in parts for batch in part.to_batches()))
    place = str(warehouse / table)
    if only_run is None:
        write_deltalake(place, rows, mode="overwrite", schema_mode="overwrite")
    else:
        write_deltalake(place, rows, mode="overwrite", predicate=f"run_id = {literal(only_run)}")


def literal(value: str | float) -> str:
    """`value` in delta-rs's SQL, whose predicates take no parameters."""
    return "'{}'".format(value.replace("'", "''")) if isinstance(value, str) else repr(value)


def _condition(schema: pa.Schema, column: str, operator: str, value: Any) -> str:
    kind = schema.field(column).type
    if value is None:
        return f'"{column}" IS NULL'
    if operator not in ("=", "==", "in"):
        return f'"{column}" {operator} {literal(value)}'
    values = value if operator == "in" else [value]
    possible = [literal(one) for one in values if kind == pa.string() or fits(str(one), kind)]
    return f'"{column}" IN ({", ".join(possible)})' if possible else "false"
