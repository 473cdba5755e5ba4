"""Figures in plotly.js's own JSON. Building them with plotly.py would add a second to every run."""

from collections import Counter
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from recsys_spark.stages.records import Records
from recsys_spark.warehouse.layout import staged_files
from recsys_spark.warehouse.releases import Release, Releases
from recsys_spark.warehouse.tables import read_live

Figure = dict[str, Any]

_NIGHTS = 365
_BARS = 20


def charts(records: Records, releases: Releases, release: Release) -> dict[str, Figure]:
    """By title, leaving out those with nothing to show."""
    nights = [one for one in releases if one.order <= release.order][-_NIGHTS:]
    weights = {
        f"{model}: {path}": weight
        for model, summary in records.models.items()
        for path, weight in summary.path_weights.items()
    }
    figures = {
        "nDCG on held-out data, with standard errors": _models(records),
        "nDCG over nights": _quality_trend(releases, nights),
        "Input rows over nights": _volume_trend(nights),
        "Loss by iteration, as a share of the first": _losses(records),
        "Path weights": _bars(weights),
        "nDCG that the blend loses without each relation": _bars(
            records.evaluation.relation_gains if records.evaluation else {}
        ),
        "Trust edges in the largest circles": _bars(_circle_sizes(records)),
        "Seconds by task": _bars({name: task.seconds for name, task in records.tasks.items()}),
    }
    return {title: figure for title, figure in figures.items() if figure["data"]}


def _text(label: str) -> str:
    """plotly.js reads tags and links in labels."""
    return escape(label, quote=False)


def _bars(values: Mapping[str, float], errors: Mapping[str, float] | None = None) -> Figure:
    names = sorted(values, key=values.__getitem__)[-_BARS:]
    trace: dict[str, Any] = {
        "type": "bar",
        "orientation": "h",
        "y": list(map(_text, names)),
        "x": [values[name] for name in names],
    }
    if errors:
        trace["error_x"] = {"array": [errors[name] for name in names], "thickness": 1}
    return {"data": [trace] if names else [], "layout": {"bargap": 0.4, "yaxis": {"type": "category", "dtick": 1}}}


def _lines(series: Mapping[str, Iterable[tuple[Any, float]]], **layout: Any) -> Figure:
    traces = []
    for name, points in series.items():
        if columns := list(zip(*points, strict=True)):
            traces.append({"name": _text(name), "x": columns[0], "y": columns[1], "mode": "lines+markers"})
    return {"data": traces, "layout": {"showlegend": True, **layout}}


def _models(records: Records) -> Figure:
    metrics = records.evaluation.metrics if records.evaluation else []
    ndcg = [metric for metric in metrics if (metric.segment, metric.metric) == ("all", "ndcg")]
    return _bars({one.model: one.value for one in ndcg}, {one.model: one.stderr or 0 for one in ndcg})


def _quality_trend(releases: Releases, nights: list[Release]) -> Figure:
    times = {night.run_id: night.as_of.isoformat() for night in nights}
    rows = read_live(releases.warehouse, "metrics", [("segment", "=", "all"), ("metric", "=", "ndcg")])
    series: dict[str, list[tuple[str, float]]] = {}
    for row in rows.sort_by("model").to_pylist() if len(nights) > 1 else ():
        if row["run_id"] in times:
            series.setdefault(row["model"], []).append((times[row["run_id"]], row["value"]))
    return _lines({model: sorted(points) for model, points in series.items()})


def _volume_trend(nights: list[Release]) -> Figure:
    def points(*statuses: str) -> list[tuple[str, float]]:
        return [(one.as_of.isoformat(), one.input_rows) for one in nights if one.status in statuses and one.input_rows]

    series = {"published": points("live", "superseded", "rolled_back"), "refused": points("refused")}
    return _lines(series if len(nights) > 1 else {}, yaxis={"rangemode": "tozero"})


def _losses(records: Records) -> Figure:
    curves = {model: summary.losses for model, summary in records.models.items() if len(summary.losses) > 1}
    return _lines(
        {model: enumerate((loss / (abs(losses[0]) or 1) for loss in losses), 1) for model, losses in curves.items()}
    )


def _circle_sizes(records: Records) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for file in staged_files(records.folder, "circles"):
        keys = ["model", "category"]
        for row in file.read_parquet(columns=keys).group_by(keys).aggregate([([], "count_all")]).to_pylist():
            sizes[f"{row['model']}: {row['category']}"] += row["count_all"]
    return sizes
