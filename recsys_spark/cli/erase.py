"""Take users or items out of the live tables now, and out of every later run and rollback."""

import argparse
from pathlib import Path

from recsys_spark.cli.options import add_pipeline, pipeline_of
from recsys_spark.errors import InputError
from recsys_spark.location import Location


def configure(parser: argparse.ArgumentParser) -> None:
    add_pipeline(parser)
    parser.add_argument("--user", nargs="+", action="extend", default=[], metavar="ID")
    parser.add_argument("--item", nargs="+", action="extend", default=[], metavar="ID")
    parser.add_argument("--users-from", type=Path, metavar="TEXT_FILE", help="one id a line")


def execute(arguments: argparse.Namespace) -> None:
    from recsys_spark.warehouse.undo import erase

    pipeline = pipeline_of(arguments)
    try:
        listed = arguments.users_from.read_text("utf-8-sig").splitlines() if arguments.users_from else []
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"--users-from needs a UTF-8 text file with one id a line: {error}") from None
    ids = {"user": {*arguments.user, *listed} - {""}, "item": set(arguments.item) - {""}}
    ids = {node_type: some for node_type, some in ids.items() if some}
    if not ids:
        raise InputError("name what to erase, with --user, --item or --users-from")
    erase(Location.of(pipeline.warehouse), ids)
    counts = " and ".join(f"{len(some):,} {node_type}{'s' * (len(some) > 1)}" for node_type, some in ids.items())
    print(f"Erased {counts} from the live tables.")
    print(f"`prune` removes them from all other files after {pipeline.retention.erased_days:g} days.")
