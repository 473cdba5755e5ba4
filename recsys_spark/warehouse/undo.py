"""Changes to the live release between runs: rolling back, holding, and erasing. None needs a JVM."""

from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.errors import InputError, suggest
from recsys_spark.location import Location
from recsys_spark.warehouse.erasures import Erasure
from recsys_spark.warehouse.layout import is_kept, require_warehouse, run_folder, staged_files
from recsys_spark.warehouse.publisher import WITHDRAWN_SINCE, publisher
from recsys_spark.warehouse.releases import COMPLETE, Release, Releases, now
from recsys_spark.warehouse.schemas import SCHEMAS


def roll_back(warehouse: Location, to: str | None = None, hold: bool = False, restore_items: bool = False) -> Release:
    """Make a kept release live: by default, the one before the current one."""
    require_warehouse(warehouse)
    with publisher(warehouse) as writer:
        current = writer.releases.pending or writer.releases.live
        if current is None:
            raise InputError(f"nothing has been published in {warehouse} yet")
        target = _named(writer.releases, to) if to else _before(writer.releases, current)
        since = run_folder(warehouse, target.run_id) / WITHDRAWN_SINCE
        if restore_items:
            since.delete()
        elif target is not current and len(withdrawn := _withdrawn(run_folder(warehouse, current.run_id))):
            since.write_parquet(withdrawn)

        if target.status == "live" and target is current and not restore_items:
            writer.record(target.changed(held=hold))
        else:
            reason = target.reason if target is current else f"restored in place of {current.run_id}"
            writer.go_live(target.changed(held=hold, reason=reason))
        return target


def lift_hold(warehouse: Location) -> Release:
    require_warehouse(warehouse)
    with publisher(warehouse) as writer:
        writer.roll_forward()
        live = writer.releases.live
        if live is None or not live.held:
            raise InputError("no release is held")
        writer.record(live.changed(held=False))
        return live


def erase(warehouse: Location, ids: Mapping[str, Iterable[str]]) -> None:
    """Take ids, given by node type, out of the live tables now and out of every later release."""
    require_warehouse(warehouse)
    # The request is recorded first, so that whoever holds the lease next honours it even if this process dies.
    for node_type, some in ids.items():
        Erasure(node_type=node_type, ids=sorted(some), at=now()).save(warehouse)
    with publisher(warehouse) as writer:
        if writer.releases.pending:
            writer.roll_forward()
        elif live := writer.releases.live:
            writer.replace_tables(live.run_id)


def restorable(releases: Releases) -> list[Release]:
    return [one for one in releases if one.status in COMPLETE and is_kept(releases.warehouse, one.run_id)]


def _named(releases: Releases, run_id: str) -> Release:
    kept = {release.run_id: release for release in restorable(releases)}
    if run_id in kept:
        return kept[run_id]
    if (known := releases.get(run_id)) is None:
        raise InputError(f"there is no kept release '{run_id}'; {suggest(run_id, kept)}")
    if known.status in COMPLETE:
        raise InputError(f"release {run_id} has been pruned; choose from: {', '.join(kept)}")
    raise InputError(
        f"run {run_id} is {known.status}; publish it with `recsys-spark run FILE --run-id {run_id} --force`"
    )


def _before(releases: Releases, current: Release) -> Release:
    earlier = [
        one for one in restorable(releases) if one.status in ("live", "superseded") and one.order < current.order
    ]
    if not earlier:
        raise InputError(f"no release before {current.run_id} is kept; retention.releases sets how many are")
    return earlier[-1]


def _withdrawn(folder: Location) -> pa.Table:
    """The items that the release in `folder` keeps out of each list, and under a null list, those out of all."""
    if (folder / WITHDRAWN_SINCE).exists():
        return (folder / WITHDRAWN_SINCE).read_parquet()
    schema = SCHEMAS["withdrawn"]
    rows = pa.concat_tables(
        [schema.empty_table(), *(file.read_parquet() for file in staged_files(folder, "withdrawn"))]
    )
    if not len(rows):
        return rows
    counts = pc.value_counts(rows["item"])
    lists = len((folder / "lists.json").read_json())
    everywhere = counts.field("values").filter(pc.equal(counts.field("counts"), lists))
    return pa.concat_tables([rows, pa.table([pa.nulls(len(everywhere), pa.string()), everywhere], schema=schema)])
