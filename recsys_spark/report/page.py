"""Gathers what a run recorded, and writes the page."""

import base64
import gzip
from collections import Counter
from collections.abc import Collection
from importlib.resources import files
from typing import Any

import pyarrow as pa
from jinja2 import Environment, PackageLoader, StrictUndefined

from recsys_spark.location import Location
from recsys_spark.report.charts import charts
from recsys_spark.secrets import redact
from recsys_spark.stages.records import Records
from recsys_spark.warehouse.layout import report_file, staged_files
from recsys_spark.warehouse.releases import Releases

Rows = list[dict[str, Any]]

_REJECT_REASONS = 20
_HISTORY_ROWS = 10


def write_report(name: str, records: Records, releases: Releases) -> Location:
    release = releases.get(records.folder.name)
    assert release is not None
    environment = Environment(
        loader=PackageLoader("recsys_spark.report", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"count": "{:,}".format, "redact": lambda value: redact(str(value))}
    gate = records.folder / "gate.json"
    figures = charts(records, releases, release)
    page = environment.get_template("page.html").render(
        name=name,
        release=release,
        live=releases.live,
        records=records,
        checks=gate.read_json() if gate.exists() else [],
        metrics=_metrics(records),
        rejects=_rejects(records),
        samples=_samples(records),
        figures=figures,
        plotly=_packed_plotly() if figures else None,
    )
    file = report_file(releases.warehouse, release.run_id)
    file.write([page.encode()])
    return file


def _packed_plotly() -> str:
    """Less than half the size of the script itself. The page unpacks it."""
    script = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return base64.b64encode(gzip.compress(script, compresslevel=1, mtime=0)).decode()


def _metrics(records: Records) -> dict[str, dict[str, dict[str, float]]]:
    """By segment, model and metric. The segments of single categories are left to the `metrics` table."""
    segments: dict[str, dict[str, dict[str, float]]] = {}
    for metric in records.evaluation.metrics if records.evaluation else ():
        if not metric.segment.startswith("category:"):
            segments.setdefault(metric.segment, {}).setdefault(metric.model, {})[metric.metric] = metric.value
    return segments


def _rejects(records: Records) -> Rows:
    """The commonest reasons, each with one of its rows."""
    counts: Counter[tuple[str, str]] = Counter()
    examples = {}
    for file in staged_files(records.folder, "rejects"):
        groups = file.read_parquet().group_by(["input", "reason"]).aggregate([([], "count_all"), ("row", "min")])
        for group in groups.sort_by([("count_all", "descending")]).slice(0, _REJECT_REASONS).to_pylist():
            counts[group["input"], group["reason"]] += group["count_all"]
            examples[group["input"], group["reason"]] = group["row_min"]
    return [
        {"input": key[0], "reason": key[1], "rows": rows, "example": examples[key]}
        for key, rows in counts.most_common(_REJECT_REASONS)
    ]


def _samples(records: Records) -> dict[str, dict[str, Rows]]:
    """For a few users: the best of their history, and the first of their lists."""
    history = [row for file in staged_files(records.folder, "samples") for row in file.read_parquet().to_pylist()]
    if not (history and records.lists):
        return {}
    users = list(dict.fromkeys(row["user"] for row in history))
    listed = _staged(records, "recommendations", user=users, list=[next(iter(records.lists))])
    labelled = _staged(records, "labels", node_type=["item"], id={row["item"] for row in history + listed})
    labels = {row["id"]: row["label"] for row in labelled}
    history.sort(key=lambda row: (not row["liked"], -(row["rating"] or 0)))
    listed.sort(key=lambda row: row["rank"])

    def of(user: str, rows: Rows) -> Rows:
        return [row | {"label": labels.get(row["item"]) or row["item"]} for row in rows if row["user"] == user]

    return {
        user: {"history": of(user, history)[:_HISTORY_ROWS], "list": of(user, listed)[:_HISTORY_ROWS]} for user in users
    }


def _staged(records: Records, table: str, **values: Collection[str]) -> Rows:
    if not staged_files(records.folder, table):
        return []
    filters = [(column, "in", pa.array(list(allowed), pa.string())) for column, allowed in values.items()]
    return (records.folder / "tables" / table).read_parquet(filters=filters).to_pylist()
