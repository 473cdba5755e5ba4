"""Deletes what `[retention]` no longer keeps, then compacts and vacuums the tables."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from deltalake import DeltaTable

from recsys_spark.config.operations import RetentionSettings
from recsys_spark.location import Location
from recsys_spark.warehouse.erasures import Erasure, erasures
from recsys_spark.warehouse.layout import (
    HISTORY_TABLES,
    LIVE_TABLES,
    report_file,
    require_warehouse,
    run_folders,
    write_times,
)
from recsys_spark.warehouse.publisher import publisher
from recsys_spark.warehouse.releases import Releases, now
from recsys_spark.warehouse.tables import literal, open_table
from recsys_spark.warehouse.undo import restorable

_MAY_BE_RUNNING = timedelta(days=1)
"""A run that has recorded no outcome is left alone for at least this long after its last write."""


@dataclass
class Pruning:
    runs: list[Location]
    reports: list[str]
    """The runs that lose their report and their rejects."""
    due: list[Erasure]
    """The erasures whose retention time has ended."""
    blocked_by: str | None
    """The live release, if it was built from data that is due to go."""


def prune(
    warehouse: Location, settings: RetentionSettings, scratch: Location | None = None, dry_run: bool = False
) -> Pruning:
    require_warehouse(warehouse)
    if dry_run:
        return _plan(Releases(warehouse), settings)
    with publisher(warehouse) as writer:
        writer.roll_forward()
        plan = _plan(writer.releases, settings)
        for folder in plan.runs:
            elsewhere = [scratch / folder.name] if scratch else []
            for place in (folder / "manifest.json", folder / "done", *elsewhere, folder):
                place.delete()
        if plan.reports and (rejects := open_table(warehouse, "rejects")):
            writer.lease.confirm()
            rejects.delete(f"run_id IN ({', '.join(map(literal, plan.reports))})")
        for run_id in plan.reports:
            report_file(warehouse, run_id).delete()
        for name in (*LIVE_TABLES, *HISTORY_TABLES, "releases"):
            if table := open_table(warehouse, name):
                writer.lease.confirm()
                if name in HISTORY_TABLES:
                    table.optimize.compact()
                _vacuum(table, hours=0 if plan.due else settings.vacuum_hours)
                _delete_checksums(warehouse / name)
        for erasure in plan.due if plan.blocked_by is None else ():
            erasure.model_copy(update={"purged": True}).save(warehouse)
        return plan


def _plan(releases: Releases, settings: RetentionSettings) -> Pruning:
    warehouse, moment = releases.warehouse, now()
    due = [one for one in erasures(warehouse) if not one.purged and moment - one.at >= timedelta(settings.erased_days)]

    def holds_erased(started_at: datetime) -> bool:
        return any(started_at < erasure.at for erasure in due)

    superseded = [one.run_id for one in reversed(restorable(releases)) if one.status == "superseded"]
    kept = superseded[: settings.releases - 1]
    grace = timedelta(settings.unpublished_days)

    def goes(folder: Location) -> bool:
        release = releases.get(folder.name)
        if release is None:
            times = write_times(folder)
            return not times or holds_erased(min(times)) or moment - max(times) > max(grace, _MAY_BE_RUNNING)
        if release.status in ("live", "publishing"):
            return False
        if holds_erased(release.started_at):
            return True
        if release.status == "superseded":
            return release.run_id not in kept
        return moment - max([release.updated_at, *write_times(folder)]) >= grace

    reports = [
        one.run_id
        for one in releases
        if holds_erased(one.started_at)
        or (one.status != "live" and moment - one.updated_at >= timedelta(settings.report_days))
    ]
    live = releases.live
    blocked_by = live.run_id if live and holds_erased(live.started_at) else None
    return Pruning([folder for folder in run_folders(warehouse) if goes(folder)], reports, due, blocked_by)


def _vacuum(table: DeltaTable, hours: int) -> None:
    """Remove files replaced more than `hours` ago, and the log entries, whose statistics quote ids."""
    retention = {"delta.logRetentionDuration": f"interval {hours} hours"}
    if not retention.items() <= table.metadata().configuration.items():
        table.alter.set_table_properties(retention)
    table.vacuum(hours, dry_run=False, enforce_retention_duration=False, full=True)
    table.create_checkpoint()
    table.cleanup_metadata()


def _delete_checksums(table: Location) -> None:
    """Hadoop hides one beside each local file. delta-rs leaves them, orphaned or, for `_last_checkpoint`, wrong."""
    for checksum in Path(table.uri).rglob(".*.crc") if table.is_local else ():
        checksum.unlink(missing_ok=True)
