"""Print users' live lists. A user who has none gets the popular items."""

import argparse
from typing import Any

from recsys_spark.cli.options import add_pipeline, pipeline_of
from recsys_spark.errors import InputError, suggest
from recsys_spark.location import Location

_EXAMPLES = 3


def configure(parser: argparse.ArgumentParser) -> None:
    add_pipeline(parser)
    parser.add_argument("users", nargs="*", metavar="USER", help="by default, a few examples")
    parser.add_argument("--user", action="append", default=[], help="the same, as an option")
    parser.add_argument("--list", metavar="NAME", help="only this list")
    parser.add_argument("--category", help="the lists within this category")
    parser.add_argument("--json", action="store_true", help="print the rows as JSON")


def execute(arguments: argparse.Namespace) -> None:
    from recsys_spark.cli.terminal import print_json, print_table
    from recsys_spark.warehouse.layout import require_warehouse
    from recsys_spark.warehouse.tables import Filter, read_live

    pipeline = pipeline_of(arguments)
    warehouse = Location.of(pipeline.warehouse)
    require_warehouse(warehouse)
    if arguments.list and arguments.list not in pipeline.lists:
        raise InputError(f"unknown list '{arguments.list}'; {suggest(arguments.list, pipeline.lists)}")
    of_list: list[Filter] = [("list", "=", arguments.list)] if arguments.list else []
    in_category: list[Filter] = [*of_list, ("category", "=", arguments.category)]
    table, scope = ("category_recommendations", in_category) if arguments.category else ("recommendations", of_list)

    users = [*arguments.users, *arguments.user]
    if not users:
        examples = read_live(warehouse, table, [*scope, ("rank", "=", 1)], limit=_EXAMPLES)
        users = [str(user) for user in examples["user"].to_pylist()]
    rows = read_live(warehouse, table, [*scope, ("user", "in", users)]).to_pylist()
    if strangers := set(users) - {str(row["user"]) for row in rows}:
        popular = read_live(warehouse, "popular", in_category).to_pylist()
        unknown = {"source": "popular", "reason": "Popular; this user has no list"}
        rows += [{**row, **unknown, "user": user} for user in strangers for row in popular]
    if not rows:
        raise InputError(f"the live release has no lists{' in that category' if arguments.category else ''}")

    found = read_live(
        warehouse, "labels", [("node_type", "=", "item"), ("id", "in", {str(row["item"]) for row in rows})]
    )
    labels = dict(zip(found["id"].to_pylist(), found["label"].to_pylist(), strict=True))
    lists: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in sorted(rows, key=lambda row: (users.index(str(row["user"])), row["list"], row["rank"])):
        lists.setdefault((str(row["user"]), row["list"]), []).append(row | {"label": labels.get(str(row["item"]))})

    if arguments.json:
        print_json([row for ranked in lists.values() for row in ranked])
        return
    columns = ["rank", "item", *(["label"] if labels else []), "score", "source", "reason"]
    for (user, name), ranked in lists.items():
        print_table(f"User {user}, list {name}", columns, ([row[column] for column in columns] for row in ranked))
