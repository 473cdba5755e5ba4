"""The last stage: put a run before the gate, and make it live."""

import logging
import time
from typing import TYPE_CHECKING

import pyarrow as pa

from recsys_spark.errors import Refused
from recsys_spark.report.page import write_report
from recsys_spark.secrets import redact
from recsys_spark.stages.gate import Check, enforce, judge
from recsys_spark.stages.manifest import TaskRecord
from recsys_spark.stages.records import Records
from recsys_spark.warehouse.layout import open_warehouse, run_folder
from recsys_spark.warehouse.publisher import Publisher, publisher
from recsys_spark.warehouse.releases import COMPLETE, Release, Status
from recsys_spark.warehouse.removal import remove_misfits
from recsys_spark.warehouse.schemas import SCHEMAS

if TYPE_CHECKING:
    from recsys_spark.stages.run import Run

log = logging.getLogger(__name__)

_REASON_LENGTH = 2000


def publish(run: "Run") -> None:
    run.scratch.delete()  # every other stage has ended
    started = time.perf_counter()
    open_warehouse(run.warehouse)
    records = Records(run.folder)
    _stage_summaries(run, records)
    remove_misfits(run.folder)
    with publisher(run.warehouse) as writer:
        writer.write_history(run.run_id)
        try:
            _release(run, records, writer)
        except Refused as refusal:
            writer.record(_row(run, records, "refused", str(refusal)))
            writer.roll_forward()
            _report(run, records, writer)
            raise
        records.tasks["publish"] = TaskRecord(seconds=time.perf_counter() - started, notes=run.notes)
        _report(run, records, writer)


def record_failure(run: "Run", error: Exception) -> None:
    """Note in `releases` why a stage failed, and make the run's rejects and metrics readable."""
    open_warehouse(run.warehouse)
    records = Records(run.folder)
    reason = redact(str(error)).strip().partition("\n")[0][:_REASON_LENGTH] or type(error).__name__
    with publisher(run.warehouse) as writer:
        known = writer.releases.get(run.run_id)
        # An intent must outlive the failure, so that the next writer rolls forward.
        if known and known.status in COMPLETE:
            return
        writer.record(_row(run, records, "refused" if isinstance(error, Refused) else "failed", reason))
        _stage_summaries(run, records)
        writer.write_history(run.run_id)
        _report(run, records, writer)


def _report(run: "Run", records: Records, writer: Publisher) -> None:
    try:
        log.info("Report: %s", redact(str(write_report(run.pipeline.name, records, writer.releases))))
    except Exception as error:  # the run's outcome stands, with or without its report
        log.warning("The report could not be written: %s", redact(repr(error)))


def _release(run: "Run", records: Records, writer: Publisher) -> None:
    known = writer.releases.get(run.run_id)
    if known and known.status == "publishing":
        writer.go_live(known, lambda: run.spark)
        return
    if known and known.status in COMPLETE:
        run.notes.append(f"This run was published before, and its status is {known.status}.")
        writer.roll_forward()
        return

    current = writer.releases.pending or writer.releases.live
    if current and run.as_of < current.as_of:
        reason = f"not made live, because release {current.run_id} is newer"
        run.notes.append(f"This backfill was {reason}.")
        writer.record(_row(run, records, "backfill", reason))
        writer.roll_forward()
        return

    checks = judge(run.pipeline, records, Records(run_folder(run.warehouse, current.run_id)) if current else None)
    if current and current.held:
        lift = "recsys-spark rollback FILE --lift-hold"
        checks.append(Check(subject=f"release {current.run_id}", finding="it is held", setting=lift, outcome="failed"))
    (run.folder / "gate.json").write_json([check.model_dump() for check in checks])
    if not run.force:
        enforce(checks)
    doubts = [f"{check.subject}: {check.finding}" for check in checks if check.outcome != "passed"]
    run.notes += [f"Published although {doubt}." for doubt in doubts]
    forced = any(check.outcome == "failed" for check in checks)
    writer.go_live(
        _row(run, records, "publishing", f"forced: {'; '.join(doubts)}" if forced else None), lambda: run.spark
    )


def _row(run: "Run", records: Records, status: Status, reason: str | None) -> Release:
    rows = sum(found.rows for found in records.manifest.inputs.values()) if records.manifest else None
    return Release(
        run_id=run.run_id, as_of=run.as_of, status=status, reason=reason, input_rows=rows, started_at=records.started_at
    )


def _stage_summaries(run: "Run", records: Records) -> None:
    """Turn the JSON records that get published into staged tables like the others."""
    tables = {
        "metrics": [metric.model_dump() for metric in records.evaluation.metrics] if records.evaluation else [],
        "path_weights": [
            {"model": model, "path": path, "weight": weight}
            for model, summary in records.models.items()
            for path, weight in summary.path_weights.items()
        ],
    }
    for table, rows in tables.items():
        if rows:
            (run.staged(table) / "all.parquet").write_parquet(pa.Table.from_pylist(rows, SCHEMAS[table]))
