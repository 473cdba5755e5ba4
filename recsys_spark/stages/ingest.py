"""Reads every input once, and leaves a snapshot and a manifest."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark import limits
from recsys_spark.blocks import Blocks
from recsys_spark.blocks.fragments import ENDS, Fragment, fragments_of
from recsys_spark.blocks.nodes import Nodes
from recsys_spark.blocks.numbering import Columns, Pairs, number
from recsys_spark.blocks.saving import save
from recsys_spark.errors import InputError
from recsys_spark.inputs.reading import Reading, read_nodes, read_pairs, reading_errors
from recsys_spark.models.network import CATEGORY, ITEM, RATINGS, USER
from recsys_spark.stages import rules, sizing
from recsys_spark.stages.checks import check_pipeline
from recsys_spark.stages.choosing import choose_models
from recsys_spark.stages.manifest import InputSummary, Manifest
from recsys_spark.stages.run import Run
from recsys_spark.stages.snapshot import Snapshot
from recsys_spark.stages.staging import stage_blocks, staged_table
from recsys_spark.stages.views import TEST, Views
from recsys_spark.warehouse.erasures import erased
from recsys_spark.warehouse.layout import open_warehouse
from recsys_spark.warehouse.releases import live_release


def ingest(run: Run) -> None:
    pipeline = run.pipeline
    check_pipeline(pipeline)
    open_warehouse(run.warehouse)
    readings, frames = _open_inputs(run)
    fragments = _read(run, frames)
    _account_for_rejects(run, readings, frames, fragments)

    rows = {name: sum(fragment.rows for fragment in fragments[name]) for name in readings}
    engine = run.engine_for(sizing.placement(pipeline, rows, {}))
    nodes, numbered = number(engine, {name: Pairs(types, fragments[name]) for name, (_, types) in frames.items()})
    types = sorted({end for ends in pipeline.schema_relations.values() for end in ends})
    node_counts = {node_type: len(nodes[node_type]) for node_type in types}
    if node_counts.get(CATEGORY, 0) > limits.CATEGORIES:
        raise InputError(
            f"there are {node_counts[CATEGORY]:,} categories and the limit is {limits.CATEGORIES:,}; "
            "give that relation's target another type, such as 'tag'"
        )
    sizing.refuse_what_cannot_fit(pipeline, rows, node_counts)

    columns = {name: frame.columns for name, (frame, _) in frames.items()}
    views = Views({name: nodes[name] for name in types}, numbered, pipeline.schema_relations, columns)
    snapshot = views.snapshot(pipeline.evaluation, run.as_of.timestamp())
    _add_rules(run, snapshot, nodes, numbered)
    save(snapshot, run.folder / "data")
    _stage_labels(run, snapshot)

    summaries = {
        name: _summary(reading, fragments[name], views.duplicates.get(name, 0)) for name, reading in readings.items()
    }
    _note(run, summaries, views)
    models, tunable, trials = choose_models(pipeline, snapshot.full, rows.get(RATINGS, 0))
    id_types = readings[RATINGS].id_types if RATINGS in readings else ("string", "string")
    manifest = Manifest(
        run_id=run.run_id,
        as_of=run.as_of,
        parent=live_release(run.warehouse),
        inputs=summaries,
        node_counts=node_counts,
        id_types=dict(zip((USER, ITEM), id_types, strict=True)),
        cutoff=_moment(views.cutoff),
        placement=sizing.placement(pipeline, rows, node_counts),
        models=models,
        tunable=tunable,
        trials=trials,
    )
    (run.folder / "manifest.json").write_json(manifest.model_dump(mode="json"))
    (run.scratch / "fragments").delete()


def _open_inputs(run: Run) -> tuple[dict[str, Reading], rules.Frames]:
    pipeline, readings, frames = run.pipeline, {}, {}
    sources = pipeline.inputs | ({TEST: run.test} if run.test else {})
    for name, types in (pipeline.schema_relations | ({TEST: (USER, ITEM)} if run.test else {})).items():
        readings[name] = read_pairs(run.spark, name, sources[name], run.as_of)
        frames[name] = readings[name].frame, types
    tables = {}
    for node_type, source in pipeline.nodes.items():
        reading = readings[f"nodes.{node_type}"] = read_nodes(run.spark, node_type, source, run.as_of)
        tables[node_type] = reading.frame
        frames[f"nodes.{node_type}"] = rules.label_frame(node_type, reading.frame)
    for name, settings in pipeline.lists.items() if pipeline.ratings else ():
        if settings.repeat_after_days and "time" not in frames[RATINGS][0].columns:
            raise InputError(f"lists.{name}.repeat_after_days needs a time column in the ratings")
        frames |= rules.rule_frames(name, settings, tables, run.as_of)
    if pipeline.evaluation.cutoff and pipeline.ratings and "time" not in frames[RATINGS][0].columns:
        raise InputError("evaluation.cutoff needs a time column in the ratings")
    gone = erased(run.warehouse)
    return readings, {name: (_without(gone, frame, types), types) for name, (frame, types) in frames.items()}


def _without(gone: Mapping[str, set[str]], frame: DataFrame, types: tuple[str, str]) -> DataFrame:
    for end, node_type in zip(ENDS, types, strict=True):
        if ids := gone.get(node_type):
            frame = frame.where(F.col(end).isNull() | ~F.col(end).cast("string").isin(sorted(ids)))
    return frame


def _read(run: Run, frames: rules.Frames) -> dict[str, list[Fragment]]:
    def read(name: str) -> list[Fragment]:
        run.spark.sparkContext.setJobDescription(f"ingest {name}")
        frame = frames[name][0]
        if "reject" in frame.columns:
            frame = frame.withColumn("source", F.when(F.isnull("reject"), F.col("source"))).drop("reject", "row")
        with reading_errors(name):
            return fragments_of(frame, run.scratch / "fragments", run.pipeline.engine.block_entries)

    # Small inputs cost mostly Spark's planning, which overlaps well.
    with ThreadPoolExecutor() as pool:
        return dict(zip(frames, pool.map(read, frames), strict=True))


def _account_for_rejects(
    run: Run, readings: Mapping[str, Reading], frames: rules.Frames, fragments: Mapping[str, list[Fragment]]
) -> None:
    folder, faults = run.staged("rejects"), []
    folder.delete()
    for place, (name, reading) in enumerate(readings.items()):
        good, bad = (sum(getattr(fragment, count) for fragment in fragments[name]) for count in ("rows", "rejected"))
        reasons: Counter[str] = Counter()
        if bad:
            # A second pass, so that clean inputs do not pay for two empty columns.
            rejected = frames[name][0].where(F.col("reject").isNotNull()).select("reject", "row")
            with reading_errors(name):
                reason, row = rejected.limit(limits.LISTED_REJECTS).toArrow().columns
            (folder / f"{place}.parquet").write_parquet(staged_table("rejects", input=name, reason=reason, row=row))
            reasons.update(reason.to_pylist())
        if bad > reading.reject_limit * (good + bad):
            faults.append(
                f"{name}: {bad:,} of {good + bad:,} rows were rejected, more than max_rejects "
                f"({reading.reject_limit:g}); most often: {max(reasons, key=reasons.__getitem__, default='unknown')}"
            )
        elif not good and name in (RATINGS, TEST, next(iter(readings))):
            faults.append(f"{name}: there are no rows at {run.as_of:%Y-%m-%d %H:%M}; check its filter and times")
    if faults:
        raise InputError(faults[0])


def _add_rules(run: Run, snapshot: Snapshot, nodes: Mapping[str, Nodes], rows: Mapping[str, Blocks[Columns]]) -> None:
    for node_type, source in run.pipeline.nodes.items():
        if source.label:
            texts = nodes[f"{node_type} label"]
            snapshot.labels[node_type] = rules.labels_of(nodes[node_type], texts, rows[f"nodes.{node_type}"])
    if not run.pipeline.ratings:
        return
    snapshot.rules = {name: rules.rule_of(name, nodes, rows) for name in run.pipeline.lists}
    run.staged("withdrawn").delete()
    masks = []
    for name, rule in snapshot.rules.items():
        if rule.allowed is not None:
            masks.append(rule.allowed.T.map(lambda groups: np.diff(groups.indptr) > 0))

            def withdrawn(ids: pa.Array, mask: np.ndarray, name: str = name) -> pa.Table:
                return staged_table("withdrawn", list=name, item=ids.filter(~mask))

            stage_blocks(run.staged("withdrawn"), name, withdrawn, nodes[ITEM].ids, masks[-1])
    if masks:
        snapshot.listable = masks[0].map(lambda *each: np.any(each, axis=0), *masks[1:])
        if barred := snapshot.listable.sum(lambda mask: int((~mask).sum())):
            run.notes.append(f"{barred:,} items are in no list: they are not in [nodes.item], or fail every `where`")


def _stage_labels(run: Run, snapshot: Snapshot) -> None:
    run.staged("labels").delete()
    for node_type, labels in snapshot.labels.items():

        def table(ids: pa.Array, texts: pa.Array, node_type: str = node_type) -> pa.Table:
            return staged_table("labels", node_type=node_type, id=ids, label=texts)

        stage_blocks(run.staged("labels"), node_type, table, snapshot.full.nodes[node_type].ids, labels)


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def _summary(reading: Reading, fragments: list[Fragment], duplicates: int) -> InputSummary:
    newest = max((fragment.newest for fragment in fragments if fragment.newest is not None), default=None)
    return InputSummary(
        rows=sum(fragment.rows for fragment in fragments),
        rejected=sum(fragment.rejected for fragment in fragments),
        duplicates=duplicates,
        newest=_moment(newest) or reading.modified,
        version=reading.version,
        dated="time" in reading.frame.columns,
    )


def _note(run: Run, summaries: Mapping[str, InputSummary], views: Views) -> None:
    for name, summary in summaries.items():
        if summary.rejected or summary.duplicates:
            run.notes.append(f"{name}: {summary.rejected:,} rows rejected, {summary.duplicates:,} duplicates merged")
        if views.cutoff is not None and name in views.relations and not summary.dated:
            run.notes.append(f"{name} has no times, so it may leak what came after the cut-off into the metrics")
