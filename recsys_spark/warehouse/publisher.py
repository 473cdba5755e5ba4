"""The only writer of top-level tables.

No transaction spans tables. So the publisher records its intent in `releases`, replaces each table in one commit,
and then marks the release live. Every step can be repeated, and the next writer finishes what a crash left.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from recsys_spark.location import Location
from recsys_spark.warehouse.erasures import erased
from recsys_spark.warehouse.ids import id_types
from recsys_spark.warehouse.layout import HISTORY_TABLES, LIVE_TABLES, run_folder, staged_files
from recsys_spark.warehouse.lease import Lease, lease
from recsys_spark.warehouse.releases import Release, Releases, Status
from recsys_spark.warehouse.removal import remove_erased, without_withdrawn
from recsys_spark.warehouse.schemas import SCHEMAS
from recsys_spark.warehouse.tables import write_table

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SPARK_ROWS = 10_000
"""A smaller table takes delta-rs milliseconds, and Spark a second or two."""
WITHDRAWN_SINCE = "withdrawn-since.parquet"
"""In the folder of a release that was rolled back to: the items that a later release withdrew."""


@dataclass
class Publisher:
    warehouse: Location
    releases: Releases
    lease: Lease

    def record(self, *changed: Release) -> None:
        self.lease.confirm()
        self.releases.record(*changed)

    def go_live(self, release: Release, spark: Callable[[], "SparkSession"] | None = None) -> None:
        """Make `release` live. Without `spark`, large tables too stream through this process."""
        intent = release.changed(status="publishing")
        interrupted = self.releases.pending
        self.record(*([_retired(interrupted, by=release)] if interrupted else []), intent)
        self.replace_tables(release.run_id, spark)
        before = self.releases.live
        self.record(*([_retired(before, by=release)] if before else []), intent.changed(status="live"))

    def roll_forward(self) -> None:
        if interrupted := self.releases.pending:
            self.go_live(interrupted)

    def replace_tables(self, run_id: str, spark: Callable[[], "SparkSession"] | None = None) -> None:
        folder = run_folder(self.warehouse, run_id)
        remove_erased(folder, erased(self.warehouse), LIVE_TABLES)
        types = id_types(folder)
        withdrawn = (folder / WITHDRAWN_SINCE).read_parquet() if (folder / WITHDRAWN_SINCE).exists() else None
        writes = []
        for table in LIVE_TABLES:
            schema = _published(table, types)
            if spark and withdrawn is None and _count(staged_files(folder, table)) >= SPARK_ROWS:
                writes.append(partial(self._write_with_spark, spark(), folder, table, schema))
            else:
                writes.append(
                    partial(write_table, self.warehouse, table, schema, _parts(folder, table, schema, withdrawn))
                )
        self.lease.confirm()
        with ThreadPoolExecutor(len(writes), "publish") as pool:
            for write in [pool.submit(write) for write in writes]:
                write.result()

    def write_history(self, run_id: str) -> None:
        """Make a run's metrics and rejects readable, in place of any from an earlier attempt."""
        folder = run_folder(self.warehouse, run_id)
        remove_erased(folder, erased(self.warehouse), ["rejects", "samples"])
        self.lease.confirm()
        for table in HISTORY_TABLES:
            schema = _published(table, {})
            write_table(self.warehouse, table, schema, _parts(folder, table, schema), only_run=run_id)

    def _write_with_spark(self, spark: "SparkSession", folder: Location, table: str, schema: pa.Schema) -> None:
        from pyspark.sql import functions as F
        from pyspark.sql.pandas.types import from_arrow_schema, from_arrow_type

        spark.sparkContext.setJobDescription(f"publish {table}")
        staged = spark.read.schema(from_arrow_schema(SCHEMAS[table])).parquet(str(folder / "tables" / table))
        columns = [
            (F.lit(folder.name) if field.name == "run_id" else F.col(field.name))
            .cast(from_arrow_type(field.type))
            .alias(field.name)
            for field in schema
        ]
        writer = staged.select(columns).write.format("delta").mode("overwrite").option("overwriteSchema", "true")
        writer.save(str(self.warehouse / table))


@contextmanager
def publisher(warehouse: Location) -> Iterator[Publisher]:
    with lease(warehouse) as held:
        yield Publisher(warehouse, Releases(warehouse), held)


def _retired(release: Release, by: Release) -> Release:
    status: Status = "rolled_back" if by.order < release.order else "superseded"
    return release.changed(status=status, held=False, reason=f"replaced by {by.run_id}")


def _published(table: str, types: dict[str, pa.DataType]) -> pa.Schema:
    columns = [(field.name, types.get(field.name, field.type)) for field in SCHEMAS[table]]
    return pa.schema([*columns, ("run_id", pa.string())])


def _parts(folder: Location, table: str, schema: pa.Schema, withdrawn: pa.Table | None = None) -> Iterator[pa.Table]:
    for file in staged_files(folder, table):
        rows = file.read_parquet(columns=SCHEMAS[table].names)
        if withdrawn is not None:
            rows = without_withdrawn(table, rows, withdrawn)
        yield rows.append_column("run_id", pa.repeat(folder.name, len(rows))).cast(schema)


def _count(files: list[Location]) -> int:
    return sum(pq.read_metadata(path, filesystem=system).num_rows for system, path in map(Location.resolve, files))
