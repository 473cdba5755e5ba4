"""Print an object's live neighbours. Give its id, or its label."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from typing import Any

from recsys_spark.cli.options import add_pipeline, pipeline_of
from recsys_spark.errors import InputError, suggest
from recsys_spark.location import Location

Row = dict[str, Any]

_MOST_NAMESAKES = 20


def configure(parser: ArgumentParser) -> None:
    add_pipeline(parser)
    parser.add_argument("object", metavar="ID_OR_LABEL")
    parser.add_argument("--name", help="only this [similar.NAME]")
    parser.add_argument("--type", help="the node type, where several have such an id")
    parser.add_argument("--json", action="store_true", help="print the rows as JSON")


def execute(arguments: Namespace) -> None:
    from recsys_spark.cli.terminal import print_json, print_table
    from recsys_spark.warehouse.layout import require_warehouse

    pipeline = pipeline_of(arguments)
    warehouse = Location.of(pipeline.warehouse)
    if not pipeline.similar:
        raise InputError(f"{arguments.file} asks for no neighbours; add a [similar.NAME] table and run it")
    types = {end for ends in pipeline.schema_relations.values() for end in ends}
    for option, known in (("name", set(pipeline.similar)), ("type", types)):
        if (given := getattr(arguments, option)) and given not in known:
            raise InputError(f"unknown --{option} '{given}'; {suggest(given, known)}")
    require_warehouse(warehouse)

    rows = _labelled(warehouse, _neighbours(warehouse, arguments.object, arguments.name, arguments.type))
    if arguments.json:
        print_json(rows)
        return
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        label = f" ({row['source_label']})" if row["source_label"] else ""
        groups[f"{row['name']}: {row['source_type']} {row['source']}{label}"].append(row)
    for title, ranked in groups.items():
        columns = {"rank": "rank", "target": ranked[0]["target_type"], "target_label": "label", "score": "score"}
        shown = [column for column in columns if any(row[column] is not None for row in ranked)]
        print_table(title, [columns[column] for column in shown], ([row[column] for column in shown] for row in ranked))


def _neighbours(warehouse: Location, text: str, name: str | None, node_type: str | None) -> list[Row]:
    """Of the objects with this id or, if it has none, with this label."""
    from recsys_spark.warehouse.tables import read_live

    scope = [(column, "=", value) for column, value in (("name", name), ("source_type", node_type)) if value]
    rows = read_live(warehouse, "similar", [*scope, ("source", "=", text)]).to_pylist()
    if not rows:
        named = read_live(warehouse, "labels", [("label", "=", text)], limit=_MOST_NAMESAKES).to_pylist()
        objects = {(row["node_type"], row["id"]) for row in named}
        found = read_live(warehouse, "similar", [*scope, ("source", "in", [row["id"] for row in named])]).to_pylist()
        rows = [row for row in found if (row["source_type"], row["source"]) in objects]
    if not rows:
        raise InputError(f"nothing with the id or label '{text}' has neighbours in the live release")
    return sorted(rows, key=lambda row: (row["name"], row["source_type"], row["source"], row["rank"]))


def _labelled(warehouse: Location, rows: list[Row]) -> list[Row]:
    from recsys_spark.warehouse.tables import read_live

    ends = ("source", "target")
    found = read_live(warehouse, "labels", [("id", "in", {row[end] for row in rows for end in ends})]).to_pylist()
    labels = {(row["node_type"], row["id"]): row["label"] for row in found}
    return [row | {f"{end}_label": labels.get((row[f"{end}_type"], row[end])) for end in ends} for row in rows]
