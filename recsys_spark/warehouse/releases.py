"""The `releases` table: one row for each run that ended, or that has begun to publish."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

import pyarrow as pa
from pydantic import BaseModel, Field

from recsys_spark.location import Location
from recsys_spark.warehouse.tables import open_table, read_live, write_table

Status = Literal["publishing", "live", "superseded", "rolled_back", "backfill", "refused", "failed"]
COMPLETE = ("publishing", "live", "superseded", "rolled_back", "backfill")
"""Runs in these states have all their tables, and can be made live."""

_TIME = pa.timestamp("us", "UTC")
_SCHEMA = pa.schema(
    [
        ("run_id", pa.string()),
        ("as_of", _TIME),
        ("status", pa.string()),
        ("reason", pa.string()),
        ("held", pa.bool_()),
        ("input_rows", pa.int64()),
        ("started_at", _TIME),
        ("updated_at", _TIME),
    ]
)
_AS_READ = pa.schema([field.with_type(pa.string()) if field.type == _TIME else field for field in _SCHEMA])
"""Arrow would import pandas to convert times, which doubles the time that `status` takes."""


def now() -> datetime:
    return datetime.now(UTC)


class Release(BaseModel):
    run_id: str
    as_of: datetime
    status: Status
    reason: str | None = None
    held: bool = False
    """While the live release is held, only a forced run replaces it."""
    input_rows: int | None = None
    started_at: datetime
    updated_at: datetime = Field(default_factory=now)

    @property
    def order(self) -> tuple[datetime, datetime]:
        return self.as_of, self.started_at

    def changed(self, **changes: Any) -> "Release":
        return self.model_copy(update={"updated_at": now(), **changes})


class Releases:
    """The table as it was when read, oldest as-of time first. Change it only under the lease."""

    def __init__(self, warehouse: Location) -> None:
        self.warehouse = warehouse
        rows = read_live(warehouse, "releases").cast(_AS_READ).to_pylist() if open_table(warehouse, "releases") else []
        self._by_id = {row["run_id"]: Release(**row) for row in rows}

    def __iter__(self) -> Iterator[Release]:
        return iter(sorted(self._by_id.values(), key=lambda release: release.order))

    def get(self, run_id: str) -> Release | None:
        return self._by_id.get(run_id)

    @property
    def live(self) -> Release | None:
        return next((release for release in self if release.status == "live"), None)

    @property
    def pending(self) -> Release | None:
        """The release that is going live now or, for a holder of the lease, that was interrupted doing so."""
        return next((release for release in self if release.status == "publishing"), None)

    def record(self, *changed: Release) -> None:
        """Add or replace rows, in one commit."""
        self._by_id |= {release.run_id: release for release in changed}
        rows = pa.Table.from_pylist([release.model_dump() for release in self], _SCHEMA)
        write_table(self.warehouse, "releases", _SCHEMA, [rows])


def live_release(warehouse: Location) -> str | None:
    live = Releases(warehouse).live
    return live.run_id if live else None
