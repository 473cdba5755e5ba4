"""Validate a pipeline file, sample its inputs, and estimate a run. Nothing is trained or written."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from recsys_spark.cli.options import add_spark, run_of
from recsys_spark.errors import InputError
from recsys_spark.secrets import redact

if TYPE_CHECKING:
    from recsys_spark.inputs.reading import Reading
    from recsys_spark.inputs.survey import Survey


def configure(parser: ArgumentParser) -> None:
    add_spark(parser)
    parser.add_argument("--quick", action="store_true", help="do not count past the first 100,000 rows of an input")


def execute(arguments: Namespace) -> None:
    from recsys_spark.inputs.reading import read_nodes, read_pairs, reading_errors
    from recsys_spark.inputs.survey import survey
    from recsys_spark.stages.checks import check_pipeline
    from recsys_spark.stages.rules import rule_frames
    from recsys_spark.stages.sizing import describe

    run = run_of(arguments)
    pipeline, now = run.pipeline, datetime.now(UTC)
    check_pipeline(pipeline)
    surveys: dict[str, Survey] = {}
    first_seen: dict[str, tuple[str, set[str]]] = {}
    catalogues, node_counts = {}, Counter[str]()
    for name, source in pipeline.inputs.items():
        if name in pipeline.schema_relations:
            reading = read_pairs(run.spark, name, source, now)
            types = dict(zip(("source", "target"), pipeline.schema_relations[name], strict=True))
        else:
            types = {"id": name.removeprefix("nodes.")}
            reading = read_nodes(run.spark, types["id"], source, now)
            catalogues[types["id"]] = reading.frame
        with reading_errors(name):
            found = surveys[name] = survey(reading.frame, list(types), not arguments.quick)
        _report(name, reading, found, types)
        for (end, node_type), count in zip(types.items(), found.distinct, strict=True):
            node_counts[node_type] = max(node_counts[node_type], count)
            _warn_of_strangers(name, node_type, set(map(str, found.good[end].unique().to_pylist())), first_seen)

    for name, settings in pipeline.lists.items() if pipeline.ratings else ():
        rule_frames(name, settings, catalogues, now)
    if all(found.is_whole for found in surveys.values()):
        _say("", *describe(pipeline, {name: found.rows for name, found in surveys.items()}, node_counts))
    _say("", f"{arguments.file} is ready to run.")


def _say(*lines: str) -> None:
    from recsys_spark.cli.terminal import printable

    print(*(printable(redact(line)) for line in lines), sep="\n", flush=True)


def _report(name: str, reading: "Reading", found: "Survey", types: dict[str, str]) -> None:
    rejected = found.reasons.total()
    if rejected > reading.reject_limit * found.sampled:
        raise InputError(
            f"{name}: {rejected:,} of the first {found.sampled:,} rows are bad, more than max_rejects "
            f"({reading.reject_limit:g}); most often: {found.reasons.most_common(1)[0][0]}"
        )
    if not found.rows:
        raise InputError(f"{name}: no row is left; check its filter, and that its times are not in the future")
    _say(f"{name}: {found.rows:,}{'' if found.is_whole else ' or more'} rows")
    for (end, node_type), count in zip(types.items(), found.distinct, strict=True):
        examples = ", ".join(map(str, found.good[end].unique()[:3].to_pylist()))
        _say(f"  {node_type}: {'about ' if found.rows > len(found.good) else ''}{count:,}, such as {examples}")
    for span in found.spans():
        _say(f"  {span}")
    if reading.unused:
        _say(f"  columns not used: {', '.join(reading.unused)}")
    if rejected:
        _say(f"  {rejected:,} of {found.sampled:,} rows rejected, as in {found.reasons.most_common(1)[0][0]}")


def _warn_of_strangers(name: str, node_type: str, ids: set[str], first_seen: dict[str, tuple[str, set[str]]]) -> None:
    """Two inputs that share no id most likely spell them differently, or have their columns swapped."""
    other, known = first_seen.setdefault(node_type, (name, ids))
    if other != name and not ids & known:
        _say(f"  warning: no {node_type} in this sample is in that of {other}")
